"""The seekers of a batch job, read in chunks with their histories."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import polars as pl

from muse_jobs.io.tables.dataset import Dataset, DatasetSource, read_dataset
from muse_jobs.io.tables.events import past_events
from muse_jobs.io.tables.opening import TableSource
from muse_jobs.io.tables.reading import check_table, read_chunks
from muse_jobs.model.folder import Model
from muse_jobs.places.frames import located
from muse_jobs.schema.columns import QUERY, SEEKERS, day_from_number
from muse_training.datasets.splits import stable_hashes

_SEEKERS_PER_CHUNK = 2_048
"""A chunk is ranked in order of place and trade, so a larger one finds more ads in cache."""

Chunk = tuple[pl.DataFrame, pl.DataFrame | None]
"""Some seekers, and their past events."""


@dataclass(frozen=True)
class Seekers:
    count: int
    read: Callable[[], Iterable[pl.DataFrame]]
    events: pl.DataFrame | None

    @classmethod
    def checked(
        cls, table: TableSource, history: DatasetSource | None, at: int | None, model: Model
    ) -> Self:
        def check(chunk: pl.DataFrame) -> None:
            located(chunk, model.gazetteer)
            if QUERY.name in chunk.columns and chunk[QUERY.name].count():
                model.require_search("answer a query")

        count, read = check_table(table, SEEKERS, check), partial(read_chunks, table, SEEKERS)
        events = history_of(read_dataset(history), at) if history else None
        return cls(count, partial(read, _SEEKERS_PER_CHUNK), events)

    @classmethod
    def of_frame(cls, frame: pl.DataFrame, events: pl.DataFrame | None = None) -> Self:
        return cls(len(frame), partial(frame.iter_slices, _SEEKERS_PER_CHUNK), events)

    @property
    def have_queries(self) -> bool:
        return QUERY.name in next(iter(self.read())).columns

    def chunks(self) -> Iterator[Chunk]:
        return (with_events(chunk, self.events) for chunk in self.read())

    def sample(self, most: int) -> "Seekers":
        """About `most` of them, chosen by id, so that their order does not matter."""
        if self.count <= most:
            return self
        below = most / self.count * 2.0**64
        kept = [
            chunk.filter(stable_hashes(chunk["seeker_id"], "demand") < below)
            for chunk in self.read()
        ]
        return Seekers.of_frame(pl.concat(kept, rechunk=True), self.events)


def with_events(seekers: pl.DataFrame, events: pl.DataFrame | None) -> Chunk:
    """Of the events, those of these seekers, each with its seeker's row as `owner`."""
    if events is None:
        return seekers, None
    owners = seekers.select("seeker_id").with_row_index("owner")
    return seekers, events.drop("owner", strict=False).join(owners, "seeker_id")


def history_of(history: Dataset, at: int | None) -> pl.DataFrame:
    """Each event with its ad's columns; given a day, only the events up to it."""
    pairs = past_events(history.interactions)
    if at is not None:
        pairs = pairs.filter(pl.col("date").is_null() | (pl.col("date") <= day_from_number(at)))
    return pairs.join(history.ads, "ad_id", maintain_order="left")
