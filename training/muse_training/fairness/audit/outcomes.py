"""What is measured of an ad that a seeker was recommended, applied to or was hired for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.features.geography import distance_km, positions
from muse_jobs.io.tables.dataset import Dataset
from muse_training.datasets.splits import PAIR, stable_hashes
from muse_training.fairness.audit.attribute import Attribute

_ONE_COUNTED_IN = 4
_FEWEST_TO_GIVE_A_SHARE = 10
_HOURS_LEEWAY = 4
# A criterion's column among the ads, and among the seekers.
_CRITERIA = (
    ("occupation", "occupation"),
    ("latitude", "max_distance_km"),
    ("wage", "wage"),
    ("contract", "contracts"),
    ("hours", "hours"),
)


@dataclass(frozen=True)
class Outcome:
    label: str
    decimals: int
    of_ads: tuple[str, ...] = ()
    of_seekers: tuple[str, ...] = ()
    """The columns that it needs."""


OUTCOMES = {
    "wage": Outcome("Log wage", 3, ("wage",)),
    "distance": Outcome("Distance in km", 2, ("latitude",), ("latitude",)),
    "executive": Outcome("Share of executive posts", 3, ("executive",)),
    "permanent": Outcome("Share of permanent contracts", 3, ("contract",)),
    "hours": Outcome("Weekly hours", 2, ("hours",)),
    "segregation": Outcome(
        "Share of {first} in the occupation", 4, ("occupation",), ("occupation",)
    ),
    "experience": Outcome("Months of experience asked", 2, ("experience_months",)),
    "fit": Outcome("Share of criteria met", 3),
}


def require_outcomes(names: Collection[str]) -> None:
    for name in names:
        if name not in OUTCOMES:
            raise InvalidInputError(f"no outcome {name!r}; choose from {', '.join(OUTCOMES)}")


def has_values(frame: pl.DataFrame, column: str) -> bool:
    cells = frame.get_column(column, default=pl.Series())
    return (cells.list.len() > 0 if cells.dtype == pl.List else cells.is_not_null()).any()


def missing_columns(name: str, dataset: Dataset) -> list[str]:
    """Those that the outcome needs, and that are absent or empty."""
    if name == "fit":
        lacking = [_lacking(dataset, [of_ad], [of_seeker]) for of_ad, of_seeker in _CRITERIA]
        return [column for each in lacking for column in each] if all(lacking) else []
    return _lacking(dataset, OUTCOMES[name].of_ads, OUTCOMES[name].of_seekers)


def means_by_seeker(
    pairs: pl.DataFrame, dataset: Dataset, attribute: Attribute, permanent: Collection[str]
) -> pl.DataFrame:
    """One row a seeker, with each outcome's mean over their ads; null if no ad gives a value.

    A seeker's pairs are not independent, so the seeker is the unit of every estimate.
    """
    ads = _complete(dataset.ads, "ad_id")
    seekers = _complete(dataset.seekers, "seeker_id")
    shares, counted = _occupation_shares(seekers, attribute)
    rows = (
        pairs.select(PAIR)
        .unique()
        .sort(PAIR)
        .join(ads, "ad_id", maintain_order="left")
        .join(seekers, "seeker_id", suffix="_sought", maintain_order="left")
        .join(shares, "occupation", how="left", maintain_order="left")
    )
    rows = rows.with_columns(distance=pl.when("remote").then(0.0).otherwise(_kilometres(rows)))
    values = rows.select(
        "seeker_id",
        "distance",
        "executive",
        "hours",
        wage=pl.when(pl.col("wage") > 0).then(pl.col("wage").log()),
        permanent=pl.col("contract").is_in(list(permanent)),
        segregation=pl.when(~pl.col("seeker_id").is_in(counted.implode())).then("share"),
        experience="experience_months",
        fit=_share_of_criteria_met(),
    )
    return values.group_by("seeker_id").agg(pl.col(list(OUTCOMES)).cast(pl.Float64).mean())


def _lacking(dataset: Dataset, of_ads: Sequence[str], of_seekers: Sequence[str]) -> list[str]:
    return [f"ads.{name}" for name in of_ads if not has_values(dataset.ads, name)] + [
        f"seekers.{name}" for name in of_seekers if not has_values(dataset.seekers, name)
    ]


def _complete(frame: pl.DataFrame, key: str) -> pl.DataFrame:
    """The columns that outcomes read, with nulls for those that are absent."""
    numbers = ("latitude", "longitude", "wage", "hours", "experience_months", "max_distance_km")
    types = {
        **dict.fromkeys(numbers, pl.Float64()),
        **dict.fromkeys(("occupation", "contract"), pl.String()),
        **dict.fromkeys(("remote", "executive"), pl.Boolean()),
        **dict.fromkeys(("contracts", "other_occupations"), pl.List(pl.String)),
    }
    return frame.select(
        key,
        *(
            (pl.col(name) if name in frame.columns else pl.lit(None)).cast(kind).alias(name)
            for name, kind in types.items()
        ),
    )


def _occupation_shares(
    seekers: pl.DataFrame, attribute: Attribute
) -> tuple[pl.DataFrame, pl.Series]:
    """The first group's `share` of each occupation's seekers, and the seekers counted for it.

    Those are left out of this outcome. Counting oneself leaks one's own group into it, and so does
    leaving only oneself out: within an occupation, that share is a function of one's group.
    """
    counted = seekers.filter(stable_hashes(seekers["seeker_id"], "share") % _ONE_COUNTED_IN == 0)
    shares = (
        counted.join(attribute.members, "seeker_id")
        .group_by("occupation")
        .agg(pl.len(), share=pl.col("in_first").mean())
        .filter(pl.col("len") >= _FEWEST_TO_GIVE_A_SHARE)
    )
    return shares.select("occupation", "share"), counted["seeker_id"]


def _kilometres(rows: pl.DataFrame) -> pl.Series:
    there, here = (
        positions(rows[f"latitude{side}"].to_numpy(), rows[f"longitude{side}"].to_numpy())
        for side in ("", "_sought")
    )
    return pl.Series(distance_km((here * there).sum(axis=1))).fill_nan(None)


def _share_of_criteria_met() -> pl.Expr:
    """Among those that both sides state."""
    occupation, contract = pl.col("occupation"), pl.col("contract")
    contracts = pl.col("contracts_sought")
    second_choice = pl.col("other_occupations_sought").list.contains(occupation).fill_null(False)
    stated = contract.is_not_null() & (contracts.list.len() > 0)
    return pl.mean_horizontal(
        (occupation == pl.col("occupation_sought")) | second_choice,
        pl.col("distance") <= pl.col("max_distance_km_sought"),
        pl.col("wage") >= pl.col("wage_sought"),
        pl.when(stated).then(contracts.list.contains(contract)),
        (pl.col("hours") - pl.col("hours_sought")).abs() <= _HOURS_LEEWAY,
    )
