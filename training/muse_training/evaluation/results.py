"""Every number of a report. The JSON file is this, and the HTML page is drawn from it."""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

from muse_jobs.model.folder import Split
from muse_training.evaluation.metrics import (
    Difference,
    Estimate,
    Exposure,
    Resampler,
    tally,
)
from muse_training.evaluation.overlap import Overlap
from muse_training.evaluation.queries import HeldOutQueries
from muse_training.evaluation.systems import Run

Role = Literal["muse", "facets", "baseline", "rival"]
"""The JSON file calls the champion, which the model is compared with, its rival."""
KIND = "kind"
CURVE_CUTOFFS = (1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 300, 500, 1_000)
_MOST_GROUPS = 30
_KINDS = ("hires", True, True), ("applications", True, False), ("clicks", False, False)


class System(BaseModel, frozen=True):
    role: Role
    cpu_ms_a_query: float
    exposure: Exposure
    tuning: dict[str, float]


class Scores(BaseModel, frozen=True):
    metrics: dict[str, Estimate]
    lead_of_reference: dict[str, Difference]
    """The reference system's metrics less this one's."""
    recall_curve: dict[int, float]


class Group(BaseModel, frozen=True):
    pairs: int
    seekers: int
    systems: dict[str, Scores]


class Gate(BaseModel, frozen=True):
    pairs: str
    metric: str
    max_drop: float
    change: Difference
    passed: bool

    @property
    def description(self) -> str:
        change, pairs = self.change, "all pairs" if self.pairs == "all" else self.pairs
        return (
            f"Gate {'passed' if self.passed else 'failed'}: {self.metric} on {pairs} changed by "
            f"{change.value:+.4f} ({change.low:+.4f} to {change.high:+.4f}) against the other "
            f"model, and may drop by {self.max_drop:g}."
        )


class Results(BaseModel, frozen=True):
    model_id: str
    dataset: str
    split: Split
    reference: str
    """The model's default ranker, which every other system is tested against."""
    queries: int
    ads: int
    warnings: list[str]
    systems: dict[str, System]
    groups: dict[str, dict[str, Group]]
    """By dimension, then by name: `kind` has all, hires, applications and clicks."""
    overlaps: dict[str, dict[str, Overlap]]
    """By system, then by the one that it is compared with."""
    gate: Gate | None = None

    @property
    def kinds(self) -> dict[str, Group]:
        """Those worth showing: with one kind of pair, "all" says everything."""
        kinds = self.groups[KIND]
        return kinds if len(kinds) > 2 else {"all": kinds["all"]}


def score_groups(
    test_queries: HeldOutQueries, runs: Mapping[str, Run], reference: str
) -> dict[str, dict[str, Group]]:
    groups: dict[str, dict[str, Group]] = {}
    pairs = test_queries.pairs.with_row_index("row").with_columns(
        seeker=pl.col("seeker_id").rank("dense")
    )
    for dimension, name, members in _groups(pairs):
        rows, queries, seekers = (each.to_numpy() for each in members["row", "query", "seeker"])
        tallies = {system: tally(run.ranks[rows], queries, seekers) for system, run in runs.items()}
        resampler = Resampler(len(np.unique(seekers)))
        scores = {
            system: Scores(
                metrics=resampler.estimates(own),
                lead_of_reference=resampler.differences(tallies[reference], own),
                recall_curve={k: (runs[system].ranks[rows] <= k).mean() for k in CURVE_CUTOFFS},
            )
            for system, own in tallies.items()
        }
        group = Group(pairs=len(rows), seekers=len(np.unique(seekers)), systems=scores)
        groups.setdefault(dimension, {})[name] = group
    return groups


def _groups(pairs: pl.DataFrame) -> Iterator[tuple[str, str, pl.DataFrame]]:
    yield KIND, "all", pairs
    for name, applied, hired in _KINDS:
        if len(members := pairs.filter(applied=applied, hired=hired)):
            yield KIND, name, members
    for dimension, column, names in (
        ("seekers", "known_seeker", ("with a history", "new")),
        ("ads", "known_ad", ("known", "new")),
    ):
        for name, wanted in zip(names, (True, False), strict=True):
            if len(members := pairs.filter(pl.col(column) == wanted)):
                yield dimension, name, members
    for column in ("region", "sector"):
        parts = pairs.drop_nulls(column).partition_by(column, as_dict=True).items()
        largest = sorted(parts, key=lambda part: (-len(part[1]), part[0]))[:_MOST_GROUPS]
        for (name,), members in largest:
            yield column, name, members
