"""The pairs that the baselines learn from: the model's own, or a part of them if they are many."""

from dataclasses import replace

import polars as pl

from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.io.tables.events import interests
from muse_jobs.model.folder import Model
from muse_training.datasets.splits import PAIR, stable_hashes
from muse_training.datasets.trained_pairs import trained_on
from muse_training.datasets.training_set import with_assumed_closing

_MOST_PAIRS = 300_000
"""XGBoost takes fewer than a third of these, and DropoutNet a sixth in each epoch."""


def trained_part(model: Model, sources: list[Dataset]) -> Dataset | None:
    """The model's training data, from the source that holds the most of it, if that is half."""
    if not (pairs := model.card.split.training_pairs):
        return None
    parts = [
        replace(part, interactions=part.interactions.filter(trained_on(model, part.interactions)))
        for part in sources
    ]
    largest = max(parts, key=lambda part: len(part.interactions))
    return largest if len(largest.interactions) >= pairs / 2 else None


def within_budget(dataset: Dataset, open_days: int) -> tuple[Dataset, list[str]]:
    """The latest pairs and the ads of their time, or with no dates the pairs of some seekers.

    It comes with a warning for the report, if any pair was left out.
    """
    every = interests(dataset.interactions)
    if len(every) <= _MOST_PAIRS:
        return dataset, []
    if every["date"].has_nulls():
        keys = pl.Series(stable_hashes(every["seeker_id"], "baselines"))
    else:
        keys = every["date"]
    least = keys.sort()[-_MOST_PAIRS]
    pairs, ads = every.filter(keys >= least), dataset.ads
    which = "those of a sample of the seekers"
    if keys.dtype == pl.Date:
        which = f"those from {least} on"
        if "closes" in (periods := with_assumed_closing(ads, open_days)).columns:
            was_open = (periods["closes"] >= least).fill_null(True)
            ads = ads.filter(was_open | ads["ad_id"].is_in(pairs["ad_id"].implode()))
    part = replace(
        dataset,
        seekers=dataset.seekers.join(pairs, "seeker_id", how="semi", maintain_order="left"),
        ads=ads,
        interactions=dataset.interactions.join(pairs, PAIR, how="semi", maintain_order="left"),
    )
    return part, [
        f"the baselines learned from {len(pairs):,} of the model's {len(every):,} training pairs: "
        + which
    ]
