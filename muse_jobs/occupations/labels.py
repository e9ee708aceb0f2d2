"""The labels that a matcher searches, grouped by occupation."""

import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from muse_jobs.numeric.arrays import Floats, Integers, Mask

_MOST_COMPLETIONS = 20
_LEAST_KINSHIP = 0.01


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

    def kinship(self, first_words: Sequence[str]) -> Floats:
        """[words, occupations]: the log of the share of an occupation's labels that start with the
        word or its kin, measured from the best. Kin start the same occupations' labels, as
        `ouvrier` and `agent` do, unlike `directeur`."""
        rows, shares, profiles = self._first_words
        asked = profiles[[rows.get(word, len(rows)) for word in first_words]]
        found = np.log(_LEAST_KINSHIP + (asked @ profiles.T @ shares).toarray())
        return (found - found.max(axis=1, keepdims=True)).astype(np.float32)

    @cached_property
    def _first_words(self) -> tuple[dict[str, int], csr_array, csr_array]:
        """Each word's row, its share of each occupation, and those shares' roots as a unit vector.
        A last, empty row stands for any other word."""
        named = (self.table["key"] != "").to_numpy()
        first = self.table["key"].filter(named).str.split(" ").list.first()
        owners, places = self.owners[named], first.rank("dense").to_numpy() - 1
        rows = dict(zip(first, places.tolist(), strict=True))
        shape = len(rows) + 1, len(self.occupations)
        shares = csr_array((1 / np.bincount(owners)[owners], (places, owners)), shape)
        return rows, shares, (shares / shares.sum(axis=1).clip(1e-9)[:, None]).tocsr().sqrt()

    def best(self, scores: Floats) -> Floats:
        """From [titles, labels] to the highest of each occupation."""
        return np.maximum.reduceat(scores, self.edges[:-1], axis=1)

    def name(self, occupation: int, scores: Floats) -> str:
        """In the language of the occupation's closest label, by one title's `scores`."""
        start, stop = self.edges[occupation : occupation + 2]
        return self.table["name"][int(start + scores[start:stop].argmax())]
