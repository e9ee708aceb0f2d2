"""The part of a grown dataset that an update reads: the new pairs, and some older ones to replay.

Its size follows the new pairs and the ads of their time, however far back the data goes.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.io.tables.events import interests
from muse_jobs.numeric.arrays import Array, Integers
from muse_training.datasets.splits import pair_hashes, sample_seekers
from muse_training.datasets.training_set import with_assumed_closing
from muse_training.settings import Settings

_REPLAYS_PER_NEW_PAIR, _FEWEST_REPLAYS = 2, 2_000
_OF_EACH_GENDER = 1_000
"""Seekers who are read for the adversary, which needs enough of each group."""


@dataclass(frozen=True)
class Window:
    dataset: Dataset
    """It has all the events of the pairs' seekers, which make their histories."""
    new: Array
    replayed: Array
    """These two are hashes of pairs."""

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        is_new: Array,
        pairs: pl.DataFrame,
        settings: Settings,
        fewest_replays: int = _FEWEST_REPLAYS,
    ) -> Self:
        """`pairs` are the dataset's `interests`. The latest of the others are replayed."""
        new, older = pairs.filter(is_new), pairs.filter(~is_new)
        older = older.sample(fraction=1, shuffle=True, seed=settings.seed)
        count = max(_REPLAYS_PER_NEW_PAIR * len(new), fewest_replays)
        replayed = older.sort("date", descending=True, maintain_order=True)[:count]
        learned = pl.concat([new, replayed])
        is_read = _among(learned, "seeker_id")
        if settings.adversary and "gender" in dataset.seekers.columns:
            active = dataset.seekers.join(pairs, "seeker_id", how="semi")
            shuffled = sample_seekers(active.select("seeker_id", "gender"), len(active))
            is_read |= _among(shuffled.group_by("gender").head(_OF_EACH_GENDER), "seeker_id")
        events = dataset.interactions.filter(is_read)
        seekers, ads = dataset.seekers.filter(is_read), dataset.ads
        periods = with_assumed_closing(ads, settings.data.open_days)
        if "closes" in periods.columns and (first := learned["date"].min()):
            was_open = (periods["closes"] >= first).fill_null(True)
            ads = ads.filter(was_open | _among(events, "ad_id"))
        part = replace(dataset, seekers=seekers, ads=ads, interactions=events)
        return cls(part, pair_hashes(new), pair_hashes(replayed))

    def rows(self) -> tuple[Integers, Integers]:
        """Of the new pairs and the replayed ones. A training set has the order of `interests`."""
        hashes = pair_hashes(interests(self.dataset.interactions))
        new, replayed = (np.isin(hashes, each) for each in (self.new, self.replayed))
        return np.flatnonzero(new), np.flatnonzero(replayed)


def _among(table: pl.DataFrame, key: str) -> pl.Expr:
    return pl.col(key).is_in(table[key].unique().implode())
