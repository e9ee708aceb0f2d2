"""Searching the ads of one shard."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from muse_jobs.arrays import Floats, Integers, Mask
from muse_jobs.options import SearchMethod
from muse_jobs.search import planner
from muse_jobs.search.graph import Graph
from muse_jobs.search.planner import Plan
from muse_jobs.search.query import Query
from muse_jobs.search.segment import Segment

CANDIDATES = 1_000
"""How many ads the first tier keeps."""

_ROWS_A_GATHER = 1_024
_SCORES_A_SCAN = 8_000_000
_ROUNDING = 1e-4


class Shortlist(NamedTuple):
    """Some ads of one segment with their scores, in no order."""

    segment: Segment
    rows: Integers
    scores: Floats


@dataclass(frozen=True)
class Shard:
    segment: Segment
    radius_km: float | None
    """The model's radius."""
    graph: Graph | None = None
    overfetch: float = 1.0
    method: SearchMethod = SearchMethod.AUTO
    alive: Mask | None = None
    """False for an ad that has been deleted or replaced since. `None` while none has."""

    def eligible(self, query: Query) -> Integers:
        rows = self.segment.openings.eligible(query, self.radius_km)
        return rows if self.alive is None else rows[self.alive[rows]]

    def search(self, queries: Sequence[Query]) -> list[Shortlist]:
        """Each query's best `CANDIDATES` eligible ads by MUSE.0."""
        step = max(1, _SCORES_A_SCAN // len(self.segment))
        batches = (queries[start : start + step] for start in range(0, len(queries), step))
        return [shortlist for batch in batches for shortlist in self._search_batch(batch)]

    def _search_batch(self, queries: Sequence[Query]) -> list[Shortlist]:
        vectors = self.segment.vectors
        found = [self.eligible(query) for query in queries]
        scanned = []
        for number, (query, rows) in enumerate(zip(queries, found, strict=True)):
            if len(rows) <= CANDIDATES:
                continue
            fetch = planner.fetch_size(CANDIDATES, self.overfetch, len(rows), len(vectors))
            plan = planner.choose(
                self.method,
                eligible=len(rows),
                ads=len(vectors),
                batch=len(queries),
                fetch=fetch if self.graph else None,
            )
            if plan is Plan.GATHER:
                found[number] = _contenders(rows, _gathered_scores(vectors, rows, query.vector))
            elif plan is Plan.GRAPH and (near := self._from_graph(query, rows, fetch)) is not None:
                found[number] = near
            else:
                scanned.append(number)
        if scanned:
            scores = np.stack([queries[number].vector for number in scanned]) @ vectors.T
            for number, all_scores in zip(scanned, scores, strict=True):
                found[number] = _contenders(found[number], all_scores.take(found[number]))
        return [self._shortlist(query, rows) for query, rows in zip(queries, found, strict=True)]

    def _from_graph(self, query: Query, eligible: Integers, fetch: int) -> Integers | None:
        """`None` when too few eligible ads turn up for the measured recall to hold."""
        assert self.graph is not None
        rows = self.graph.nearest(query.vector, fetch)
        if rows is None:
            return None
        passing = np.zeros(len(self.segment), np.bool_)
        passing[eligible] = True
        rows = rows[passing[rows]]
        needed = min(round(CANDIDATES * self.overfetch), len(eligible))
        return rows[:needed] if len(rows) >= needed else None

    def _shortlist(self, query: Query, rows: Integers) -> Shortlist:
        # BLAS rounds differently by batch size and row position. einsum does not, so an ad gets the
        # same score under every plan and in every shard, and identical ads tie exactly.
        scores = np.einsum("ad,d->a", self.segment.vectors.take(rows, axis=0), query.vector)
        return best_of(Shortlist(self.segment, rows, scores))


def best_of(shortlist: Shortlist) -> Shortlist:
    """The best `CANDIDATES`, with ties settled by ad id."""
    segment, rows, scores = shortlist
    if len(rows) <= CANDIDATES:
        return shortlist
    best = np.lexsort((segment.openings.ids.codes[rows], -scores))[:CANDIDATES]
    return Shortlist(segment, rows[best], scores[best])


def cut_score(scores: Floats) -> np.float32:
    """The score of the last candidate, among more than `CANDIDATES` scores."""
    return np.partition(scores, -CANDIDATES)[-CANDIDATES]


def _gathered_scores(vectors: Floats, rows: Integers, query: Floats) -> Floats:
    """In pieces, so that each copy is still in cache when it is multiplied."""
    pieces = (rows[start : start + _ROWS_A_GATHER] for start in range(0, len(rows), _ROWS_A_GATHER))
    return np.concatenate([vectors.take(piece, axis=0) @ query for piece in pieces])


def _contenders(rows: Integers, scores: Floats) -> Integers:
    """The rows that make the cut, or miss it by no more than rounding could."""
    return rows[scores >= cut_score(scores) - _ROUNDING]
