"""From an A/B test's events to one row a seeker."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from muse_jobs.ab_tests.definition import RATING, Experiment
from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.reading import read_with_source
from muse_jobs.schema.columns import Column, Schema
from muse_jobs.v1.catalogue_pb2 import Event

_KINDS = tuple(name.lower() for name, number in Event.Kind.items() if number)
_EVENTS = Schema(
    "events",
    (
        Column("seeker_id", required=True),
        Column("ad_id", required=True),
        Column("kind", required=True, choices=_KINDS),
        RATING,
        Column("experiment"),
        Column("arm"),
    ),
)


@dataclass(frozen=True)
class Measure:
    title: str
    of_seeker: pl.Expr
    """From a seeker's ads, with a column for each kind of event. Null if they give no value."""
    is_rate: bool

    @property
    def highest(self) -> float:
        return 1 if self.is_rate else RATING.high

    def format(self, value: float) -> str:
        return f"{value:.1%}" if self.is_rate else f"{value:.2f}"

    def format_change(self, value: float) -> str:
        """A rate's is in percentage points."""
        return f"{value * 100:+.1f}" if self.is_rate else f"{value:+.2f}"


def _of_shown(kind: str) -> pl.Expr:
    return pl.col(kind).filter("shown").cast(pl.Float64)


MEASURES = {
    "click_rate": Measure("Click rate", _of_shown("clicked").mean(), True),
    "any_click": Measure("Seekers who clicked", _of_shown("clicked").max(), True),
    "application_rate": Measure("Application rate", _of_shown("applied").mean(), True),
    "rated_overall": Measure("Overall rating", pl.mean("rated_overall"), False),
    "rated_fit": Measure("Fit to preferences", pl.mean("rated_fit"), False),
    "rated_chance": Measure("Chance of being hired", pl.mean("rated_chance"), False),
}


@dataclass(frozen=True)
class Outcomes:
    seekers: pl.DataFrame
    """`arm`, and a column for each of `MEASURES`."""
    warnings: list[str]


def read_events(path: Path, experiment: Experiment) -> pl.DataFrame:
    """The events of this A/B test alone."""
    events, source = read_with_source(path, _EVENTS)
    # A dump leaves out the columns that no event fills.
    optional = {"rating": pl.Float64, "experiment": pl.String, "arm": pl.String}
    events = pl.concat([events, pl.DataFrame(schema=optional)], how="diagonal")
    ours, arms, ratings = events["experiment"] == experiment.name, events["arm"], events["rating"]
    if not ours.any():
        others = ", ".join(map(repr, events["experiment"].drop_nulls().unique().sort()[:10]))
        hint = f"it has {others}" if others else "record events with their answer's request_id"
        raise InvalidInputError(f"{path}: no event is of experiment {experiment.name!r}; {hint}")
    defined = arms.is_in(list(experiment.arms)).fill_null(False)
    source.refuse(ours & ~defined, arms, f"must be {' or '.join(map(repr, experiment.arms))}")
    rated = events["kind"].str.starts_with("rated_")
    source.refuse(ours & rated & ratings.is_null(), ratings, "is empty")
    return events.filter(ours)


def outcomes_of(events: pl.DataFrame) -> Outcomes:
    """An ad counts once for a seeker, however often they were shown it."""
    kind, warnings = pl.col("kind"), []
    ads = events.group_by("seeker_id", "arm", "ad_id").agg(
        *((kind == name).any().alias(name) for name in ("shown", "clicked", "applied")),
        *(
            pl.col("rating").filter(kind == name).mean().alias(name)
            for name, measure in MEASURES.items()
            if not measure.is_rate
        ),
    )
    if unshown := len(ads.filter(~pl.col("shown"), pl.any_horizontal("clicked", "applied"))):
        warnings.append(
            f"{unshown:,} ads were clicked or applied to with no SHOWN event; no rate counts them"
        )
    seekers = ads.group_by("seeker_id", "arm").agg(
        **{name: measure.of_seeker for name, measure in MEASURES.items()}
    )
    in_one_arm = seekers["seeker_id"].is_unique()
    if moved := seekers["seeker_id"].filter(~in_one_arm).n_unique():
        warnings.append(
            f"{moved:,} seekers have events in several arms and are left out; "
            "did the arms or weights change?"
        )
    return Outcomes(seekers.filter(in_one_arm).sort("seeker_id").drop("seeker_id"), warnings)
