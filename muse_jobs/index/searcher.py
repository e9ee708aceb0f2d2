"""Searching the ads of one shard."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from muse_jobs.index import planner
from muse_jobs.index.hnsw import HnswIndex
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.query import Query
from muse_jobs.index.segment import Segment
from muse_jobs.numeric.arrays import Array, Floats, Integers, Mask
from muse_jobs.numeric.kernels import kernel

CANDIDATES = 1_000
"""How many ads the first tier keeps."""

_LIKELY = 1_400
"""About how many ads a scan scores in full to learn where the cut is."""
_SAMPLE, _BEST_OF_SAMPLE = 1_024, 24


class Hits(NamedTuple):
    """Some ads of one segment with their scores, in no order."""

    segment: Segment
    rows: Integers
    scores: Floats


@dataclass(frozen=True)
class Searcher:
    segment: Segment
    radius_km: float | None
    """The model's radius."""
    graph: HnswIndex | None = None
    overfetch: float = 1.0
    method: SearchMethod = SearchMethod.AUTO
    alive: Mask | None = None
    """False for an ad that has been deleted or replaced since. `None` while none has."""

    def eligible(self, query: Query, among: Integers | None = None) -> Integers:
        rows = self.segment.filter_columns.eligible(query, self.radius_km, among)
        return rows if self.alive is None else rows[self.alive[rows]]

    def search(self, queries: Sequence[Query], floors: Sequence[float] | None = None) -> list[Hits]:
        """Each query's best `CANDIDATES` eligible ads by MUSE.0.

        An ad that scores below its query's floor may be left out.
        """
        return [
            best_of(self.scored(query, self.eligible(query)), query.cap)
            if query.cap
            else best_of(self.from_graph(query) or self._scan(query, floor))
            for query, floor in zip(queries, floors or [-math.inf] * len(queries), strict=True)
        ]

    def scored(self, query: Query, rows: Integers) -> Hits:
        return Hits(self.segment, rows, _scores(self.segment.vectors, rows, query.vector))

    def _scan(self, query: Query, floor: float) -> Hits:
        rows = self.eligible(query)
        ceilings = self.segment.quantised.ceilings(rows, query.vector)
        bar = max(_sampled_bar(ceilings), floor)
        likely = self.scored(query, _between(rows, ceilings, bar, math.inf))
        if len(likely.rows) >= CANDIDATES:
            floor = max(floor, float(cut_score(likely.scores)))
        if floor >= bar:
            return likely
        rest = self.scored(query, _between(rows, ceilings, floor, bar))
        scores = np.concatenate([likely.scores, rest.scores])
        return Hits(self.segment, np.concatenate([likely.rows, rest.rows]), scores)

    def from_graph(self, query: Query) -> Hits | None:
        """`None` if a scan costs less, or too few ads pass for the measured recall to hold."""
        if self.graph is None or self.method is SearchMethod.EXACT:
            return None
        ads = len(self.segment)
        sample = np.arange(0, ads, ads // _SAMPLE + 1)
        # A seeker's best ads are mostly near them, so a radius drops fewer of those than of all.
        best = np.argsort(self.segment.quantised.ceilings(sample, query.vector))[-_BEST_OF_SAMPLE:]
        passing = np.zeros(len(sample), np.bool_)
        passing[sample.searchsorted(self.eligible(query, sample))] = True
        if not passing[best].any():
            return None
        fetch = planner.fetch_size(CANDIDATES, self.overfetch, passing[best].mean(), ads)
        if not planner.takes_graph(self.method, passing.mean() * ads, fetch):
            return None
        if (near := self.graph.nearest(query.vector, fetch)) is None:
            return None
        rows, needed = self.eligible(query, near), round(CANDIDATES * self.overfetch)
        return self.scored(query, rows[:needed]) if len(rows) >= needed else None


def best_of(hits: Hits, cap: int = 0) -> Hits:
    """The best `CANDIDATES`, with ties settled by ad id, and at most `cap` of one employer."""
    segment, rows, scores = hits
    if cap:
        filter_columns = segment.filter_columns
        best = best_under_cap(
            scores, filter_columns.ids.codes[rows], filter_columns.employers[rows], cap
        )
        return Hits(segment, rows[best], scores[best])
    if len(rows) <= CANDIDATES:
        return hits
    best = (scores >= cut_score(scores)).nonzero()[0]
    if len(best) > CANDIDATES:
        best = best[
            np.lexsort((segment.filter_columns.ids.codes[rows[best]], -scores[best]))[:CANDIDATES]
        ]
    return Hits(segment, rows[best], scores[best])


def best_under_cap(scores: Floats, ad_ids: Array, employers: Array, cap: int) -> Integers:
    """The places of the best `CANDIDATES` among each employer's best `cap`.

    What is kept of a whole is kept of its part, so each shard can apply this before the merge does.
    """
    depth = CANDIDATES
    while True:  # Sorting is slow, and the head is usually enough.
        depth *= 4
        least = np.partition(scores, -depth)[-depth] if depth < len(scores) else -np.inf
        head = np.flatnonzero(scores >= least)
        head = head[np.lexsort((ad_ids[head], -scores[head], employers[head]))]
        own = employers[head]
        kept = head[(np.arange(len(own)) - own.searchsorted(own) < cap) | (own == 0)]
        if len(kept) >= CANDIDATES or depth >= len(scores):
            return kept[np.lexsort((ad_ids[kept], -scores[kept]))[:CANDIDATES]]


def cut_score(scores: Floats) -> np.float32:
    """The score of the last candidate, among at least `CANDIDATES` scores."""
    return np.partition(scores, -CANDIDATES)[-CANDIDATES]


def _sampled_bar(ceilings: Floats) -> float:
    """What about `_LIKELY` of them reach. A poor guess costs time, and changes no result."""
    if len(ceilings) <= _LIKELY:
        return -math.inf
    stride = min(len(ceilings) // _LIKELY, 8)
    place = -(_LIKELY // stride)
    return float(np.partition(ceilings[::stride], place)[place])


@kernel()
def _between(rows: Integers, ceilings: Floats, low: float, high: float) -> Integers:
    found, count = np.empty(len(rows), np.int64), 0
    for number in range(len(rows)):
        if low <= ceilings[number] < high:
            found[count] = rows[number]
            count += 1
    return found[:count]


@kernel()
def _scores(vectors: Floats, rows: Integers, query: Floats) -> Floats:
    """BLAS rounds differently by batch size and row position. This does not, so an ad gets the
    same score under every plan and in every shard, and identical ads tie exactly.
    """
    assert len(query) == vectors.shape[1]
    scores = np.empty(len(rows), np.float32)
    for number, row in enumerate(rows):
        own, total = vectors[row], np.float32(0)
        for place in range(len(query)):
            total += own[place] * query[place]
        scores[number] = total
    return scores
