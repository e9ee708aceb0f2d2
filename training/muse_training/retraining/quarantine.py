"""What screening has found in earlier runs. An event that was left out once stays out."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from muse_jobs.io.files import written_aside
from muse_jobs.numeric.arrays import Array, Mask
from muse_training.datasets.splits import pair_hashes

EVENT = np.dtype([("day", "<i4"), ("pair", "<u8")])
PERIOD = np.dtype([("day", "<i4"), ("pairs", "<i8"), ("by_prior", "?"), ("fit", "<f8")])


@dataclass(frozen=True)
class Quarantine:
    events: Array = field(default_factory=lambda: np.empty(0, EVENT))
    """By pair as well as day, since a day's later events may be good."""
    periods: Array = field(default_factory=lambda: np.empty(0, PERIOD))
    """How well the events of recent days fitted their seekers, which shows what is usual."""
    has_stopped: bool = False
    """Whether bad events stopped the last run."""

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.exists():
            return cls()
        with np.load(path) as stored:
            return cls(stored["events"], stored["periods"], bool(stored["has_stopped"]))

    def write(self, path: Path) -> None:
        with written_aside(path) as draft:
            draft.touch(0o600)
            np.savez(draft, **vars(self))

    def holds(self, interactions: pl.DataFrame) -> Mask:
        days, held = _days(interactions), np.zeros(len(interactions), np.bool_)
        for day in np.unique(self.events["day"]):
            own = self.events["pair"][self.events["day"] == day]
            held[days == day] = np.isin(pair_hashes(interactions.filter(days == day)), own)
        return held

    def adding(self, interactions: pl.DataFrame) -> Self:
        added = np.empty(len(interactions), EVENT)
        added["day"], added["pair"] = _days(interactions), pair_hashes(interactions)
        return replace(self, events=np.unique(np.concatenate([self.events, added])))

    def only_of(self, interactions: pl.DataFrame, trusted: Collection[date]) -> Self:
        """Less the `trusted` days, and the events that are gone, as a deleted seeker's are."""
        held = interactions.filter(self.holds(interactions))
        emptied = replace(self, events=self.events[:0])
        return emptied.adding(held.filter(~pl.col("date").is_in(list(trusted))))


def _days(interactions: pl.DataFrame) -> Array:
    return interactions["date"].to_physical().to_numpy()
