"""The labels that a matcher searches, grouped by occupation."""

import sys
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from muse_jobs.numeric.arrays import Floats, Integers, Mask

_MOST_COMPLETIONS = 20


@dataclass(frozen=True)
class Labels:
    table: pl.DataFrame
    """In order of `occupation`: the `text` compared, its folded `key`, its `language`, whether it
    is `preferred`, and the `name` to show, which is the preferred label in that language."""

    @cached_property
    def occupations(self) -> list[str]:
        return self.table["occupation"].unique(maintain_order=True).to_list()

    @cached_property
    def owners(self) -> Integers:
        """[labels]: a position in `occupations`."""
        return self.table["occupation"].rle_id().to_numpy().astype(np.int64)

    @cached_property
    def preferred(self) -> Mask:
        return self.table["preferred"].to_numpy()

    @cached_property
    def edges(self) -> Integers:
        """[occupations + 1]: where each occupation's labels start."""
        return np.searchsorted(self.owners, np.arange(len(self.occupations) + 1))

    @cached_property
    def rows_by_key(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, key in enumerate(self.table["key"]):
            rows[key].append(row)
        return dict(rows)

    @cached_property
    def occupations_by_word(self) -> dict[str, int]:
        """How many occupations have the word in some label."""
        uses = self.table.select("occupation", pl.col("key").str.split(" ")).explode("key")
        return dict(uses.group_by("key").agg(pl.col("occupation").n_unique()).rows())

    @cached_property
    def _sorted_keys(self) -> list[str]:
        return sorted(self.rows_by_key)

    def starting_with(self, start: str) -> str | None:
        """A label whose key starts so, if all such labels are of one occupation."""
        keys = self._sorted_keys
        found = keys[bisect_left(keys, start) : bisect_left(keys, start + chr(sys.maxunicode))]
        rows = [row for key in found[:_MOST_COMPLETIONS] for row in self.rows_by_key[key]]
        is_clear = len(found) <= _MOST_COMPLETIONS and len(set(self.owners[rows])) == 1
        return self.table["text"][rows[0]] if is_clear and start.count(" ") >= 2 else None

    def best(self, scores: Floats) -> Floats:
        """From [titles, labels] to the highest of each occupation."""
        return np.maximum.reduceat(scores, self.edges[:-1], axis=1)

    def name(self, occupation: int, scores: Floats) -> str:
        """In the language of the occupation's closest label, by one title's `scores`."""
        start, stop = self.edges[occupation : occupation + 2]
        return self.table["name"][int(start + scores[start:stop].argmax())]
