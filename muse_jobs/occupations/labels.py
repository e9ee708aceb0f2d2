"""The labels that a matcher searches, grouped by occupation."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from muse_jobs.numeric.arrays import Floats, Integers, Mask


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

    def best(self, scores: Floats) -> Floats:
        """From [titles, labels] to the highest of each occupation."""
        return np.maximum.reduceat(scores, self.edges[:-1], axis=1)

    def name(self, occupation: int, scores: Floats) -> str:
        """In the language of the occupation's closest label, by one title's `scores`."""
        start, stop = self.edges[occupation : occupation + 2]
        return self.table["name"][int(start + scores[start:stop].argmax())]
