"""Each outcome's gap in recommendations, hires and applications, and in their differences."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum

import numpy as np
import polars as pl
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from muse_jobs.cli.progress import progress_bar
from muse_jobs.features.categories import category_keys
from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.numeric.arrays import Mask
from muse_training.datasets.categories import with_keys
from muse_training.fairness.audit.attribute import Attribute
from muse_training.fairness.audit.controls import controls_in, design_matrix
from muse_training.fairness.audit.estimates import (
    Gap,
    controlled_gap,
    group_sizes,
    overlapping,
    raw_gap,
    with_holm,
    with_peers,
)
from muse_training.fairness.audit.outcomes import (
    OUTCOMES,
    means_by_seeker,
    missing_columns,
    require_outcomes,
)
from muse_training.settings import Settings

LEAST_OVERLAP = 0.5
"""The share of each group that trimming must keep."""
FEWEST_THAT_DIFFER = 10
PERMANENT_CONTRACTS = tuple(Settings().data.permanent_contracts)


class Source(StrEnum):
    RECOMMENDATIONS = "recommendations"
    HIRES = "hires"
    APPLICATIONS = "applications"
    LESS_HIRES = "recommendations less hires"
    LESS_APPLICATIONS = "recommendations less applications"


class Status(StrEnum):
    MEASURED = "measured"
    MISSING_COLUMNS = "missing columns"
    TOO_FEW = "too few seekers"
    NO_VARIATION = "too little variation"
    NO_CONTROLS = "no search criteria"
    NO_OVERLAP = "too little overlap"


class Comparison(BaseModel, frozen=True):
    """One outcome in one source. A pair of numbers is of the first group, then the second."""

    outcome: str
    source: Source
    status: Status
    """`controlled` is there exactly when this is `measured`."""
    missing_columns: list[str] = []
    seekers: tuple[int, int] | None = None
    means: tuple[float, float] | None = None
    raw: Gap | None = None
    compared: tuple[int, int] | None = None
    """The seekers that trimming kept."""
    controlled: Gap | None = None


def measure_gaps(
    dataset: Dataset,
    recommendations: pl.DataFrame,
    attribute: Attribute,
    outcomes: Sequence[str] = tuple(OUTCOMES),
    *,
    sources: Sequence[Source] = tuple(Source),
    top: int = 1,
    permanent_contracts: Collection[str] = PERMANENT_CONTRACTS,
) -> list[Comparison]:
    """By source, then outcome. A seeker's recommendation is the mean of their `top` ads."""
    require_outcomes(outcomes)
    lacking = {name: missing_columns(name, dataset) for name in outcomes}
    best = recommendations.filter(pl.col("rank").rank("ordinal").over("seeker_id") <= top)
    met = pl.concat([best["ad_id"], dataset.interactions["ad_id"]])
    ads = dataset.ads.filter(pl.col("ad_id").is_in(met.implode()))
    dataset = replace(dataset, seekers=with_keys(dataset.seekers), ads=with_keys(ads))
    controls = controls_in(dataset.seekers, attribute.column)
    seekers = dataset.seekers.join(attribute.members, "seeker_id").sort("seeker_id")
    recommended, hired, applied = (
        means_by_seeker(pairs, dataset, attribute, category_keys(permanent_contracts))
        for pairs in (best, *(dataset.interactions.filter(kind=k) for k in ("hire", "application")))
    )
    means = recommended, hired, applied, _less(recommended, hired), _less(recommended, applied)
    by_source, found = dict(zip(Source, means, strict=True)), []
    with (
        progress_bar("Estimating gaps", len(sources) * len(lacking)) as advance,
        threadpool_limits(1, "blas"),
    ):
        for source in sources:
            for comparison in _compare_all(source, by_source[source], seekers, controls, lacking):
                found.append(comparison)
                advance(1)
    raws = with_holm([each.raw for each in found])
    controlleds = with_holm([each.controlled for each in found])
    return [
        each.model_copy(update={"raw": raw, "controlled": controlled})
        for each, raw, controlled in zip(found, raws, controlleds, strict=True)
    ]


def _less(one: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    return one.join(other, "seeker_id").select(
        "seeker_id", *(pl.col(name) - pl.col(f"{name}_right") for name in OUTCOMES)
    )


def _compare_all(
    source: Source,
    means: pl.DataFrame,
    seekers: pl.DataFrame,
    controls: list[str],
    lacking: dict[str, list[str]],
) -> Iterator[Comparison]:
    seekers = seekers.join(means, "seeker_id", how="semi", maintain_order="left")
    means = seekers.select("seeker_id").join(means, "seeker_id", maintain_order="left")
    kept = overlapping(seekers, controls)
    for name, columns in lacking.items():
        if columns:
            yield Comparison(
                outcome=name, source=source, status=Status.MISSING_COLUMNS, missing_columns=columns
            )
        else:
            known = means[name].is_not_null().to_numpy()
            yield _compare(
                source, means[name].drop_nulls(), seekers.filter(known), kept[known], controls
            )


def _compare(
    source: Source, outcome: pl.Series, seekers: pl.DataFrame, kept: Mask, controls: list[str]
) -> Comparison:
    values, in_first = outcome.to_numpy(), seekers["in_first"].to_numpy()
    found = Comparison(outcome=outcome.name, source=source, status=Status.TOO_FEW)

    def having(**more: object) -> Comparison:
        return found.model_copy(update=more)

    if not (sizes := group_sizes(in_first)):
        return found
    if not _varies(outcome):
        return having(status=Status.NO_VARIATION, seekers=sizes)
    means = float(values[in_first].mean()), float(values[~in_first].mean())
    found = having(seekers=sizes, means=means, raw=raw_gap(values, in_first))
    if not controls:
        return having(status=Status.NO_CONTROLS)
    kept = with_peers(seekers, controls, kept)
    compared = group_sizes(in_first[kept])
    if not compared or min(np.divide(compared, sizes)) < LEAST_OVERLAP:
        return having(status=Status.NO_OVERLAP, compared=compared)
    if not _varies(outcome.filter(kept)):
        return having(status=Status.NO_VARIATION, compared=compared)
    design = design_matrix(seekers.filter(kept), controls)
    gap = controlled_gap(values[kept], in_first[kept], design)
    return having(status=Status.MEASURED, compared=compared, controlled=gap)


def _varies(values: pl.Series) -> bool:
    """A normal interval means nothing if only a few seekers differ from the commonest value."""
    return len(values) - values.round(9).unique_counts().to_numpy().max() >= FEWEST_THAT_DIFFER
