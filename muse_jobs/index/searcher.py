"""Searching one segment, by an exact scan or by its HNSW index."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from muse_jobs.index import planner
from muse_jobs.index.hnsw import HnswIndex, build_calibrated
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.query import Query
from muse_jobs.index.segment import Segment
from muse_jobs.numeric.arrays import Array, Floats, Integers, Mask
from muse_jobs.numeric.kernels import kernel

CANDIDATES = 1_000
"""How many ads the first tier keeps."""

_FIRST_PASS = 1_400
"""About how many ads a scan scores in full to learn the threshold."""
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
    method: SearchMethod = SearchMethod.AUTO
    hnsw: HnswIndex | None = None
    overfetch: float = 1.0
    hnsw_recall: float | None = None
    """As measured by `with_hnsw`, even if it was too low for the index to be kept."""
    alive: Mask | None = None
    """False for each ad that has been deleted or replaced. `None` until there is one."""

    @property
    def needs_hnsw(self) -> bool:
        """Whether the planner would choose HNSW for a query with no filter, its best case."""
        fetch = round(CANDIDATES * self.overfetch)
        return planner.prefers_hnsw(self.method, len(self.segment), fetch)

    def with_hnsw(self, calibration_queries: Floats) -> Self:
        """Builds and calibrates an HNSW index, unless no query would use it."""
        if not self.needs_hnsw:
            return self
        vectors = self.segment.vectors
        hnsw, overfetch, recall = build_calibrated(vectors, calibration_queries, CANDIDATES)
        if overfetch is None:
            return replace(self, hnsw_recall=recall)
        return replace(self, hnsw=hnsw, overfetch=overfetch, hnsw_recall=recall)

    def eligible(self, query: Query, among: Integers | None = None) -> Integers:
        rows = self.segment.filter_columns.eligible(query, self.radius_km, among)
        return rows if self.alive is None else rows[self.alive[rows]]

    def search(
        self, queries: Sequence[Query], thresholds: Sequence[float] | None = None
    ) -> list[Hits]:
        """Each query's best `CANDIDATES` eligible ads by MUSE.0.

        An ad that scores below its query's threshold may be left out.
        """
        thresholds = thresholds or [-math.inf] * len(queries)
        return [
            best_of(self.all_scored(query), query.cap, query.caps_copies)
            if query.cap or query.keywords
            else best_of(self.search_hnsw(query) or self._scan(query, threshold))
            for query, threshold in zip(queries, thresholds, strict=True)
        ]

    def matching(self, query: Query) -> tuple[Integers, Floats]:
        """The eligible rows that fit the query's keywords, and what those add to each score."""
        if (keywords := query.keywords) is None:
            return (rows := self.eligible(query)), np.zeros(len(rows), np.float32)
        rows = self.eligible(query, keywords.possible(self.segment))
        return keywords.matching(self.segment, rows, query.dense["position"])

    def all_scored(self, query: Query) -> Hits:
        rows, boosts = self.matching(query)
        return Hits(self.segment, rows, first_tier_scores(self.segment, rows, query) + boosts)

    def scored(self, query: Query, rows: Integers) -> Hits:
        return Hits(self.segment, rows, first_tier_scores(self.segment, rows, query))

    def _scan(self, query: Query, threshold: float) -> Hits:
        """Scores the ads with the highest bounds first, then any other that could beat them."""
        rows = self.eligible(query)
        bounds = self.segment.quantised.upper_bounds(rows, query.vector)
        estimate = max(_estimated_threshold(bounds), threshold)
        first = self.scored(query, _between(rows, bounds, estimate, math.inf))
        if len(first.rows) >= CANDIDATES:
            threshold = max(threshold, float(cut_score(first.scores)))
        if threshold >= estimate:
            return first
        rest = self.scored(query, _between(rows, bounds, threshold, estimate))
        scores = np.concatenate([first.scores, rest.scores])
        return Hits(self.segment, np.concatenate([first.rows, rest.rows]), scores)

    def search_hnsw(self, query: Query) -> Hits | None:
        """`None` if a scan costs less, or too few ads pass for the measured recall to hold."""
        if self.hnsw is None or self.method is SearchMethod.EXACT:
            return None
        ads = len(self.segment)
        sample = np.arange(0, ads, ads // _SAMPLE + 1)
        # A seeker's best ads are mostly near them, so a radius drops fewer of those than of all.
        bounds = self.segment.quantised.upper_bounds(sample, query.vector)
        best = np.argsort(bounds)[-_BEST_OF_SAMPLE:]
        passing = np.zeros(len(sample), np.bool_)
        passing[sample.searchsorted(self.eligible(query, sample))] = True
        if not passing[best].any():
            return None
        fetch = planner.fetch_size(CANDIDATES, self.overfetch, passing[best].mean(), ads)
        if not planner.prefers_hnsw(self.method, passing.mean() * ads, fetch):
            return None
        if (near := self.hnsw.nearest(query.vector, fetch)) is None:
            return None
        rows, needed = self.eligible(query, near), round(CANDIDATES * self.overfetch)
        return self.scored(query, rows[:needed]) if len(rows) >= needed else None


def first_tier_scores(segment: Segment, rows: Integers, query: Query) -> Floats:
    return _scores(segment.vectors, rows, query.vector)


def best_of(hits: Hits, cap: int = 0, caps_copies: bool = False) -> Hits:
    """The best `CANDIDATES`, with ties settled by ad id, and under the cap of a `Query`."""
    segment, rows, scores = hits
    ids, employers = segment.filter_columns.ids.codes, segment.filter_columns.employers
    if cap:
        groups = segment.fingerprints_of(rows)["job"] if caps_copies else employers[rows]
        best = best_under_cap(scores, ids[rows], groups, cap)
        return Hits(segment, rows[best], scores[best])
    if len(rows) <= CANDIDATES:
        return hits
    best = (scores >= cut_score(scores)).nonzero()[0]
    if len(best) > CANDIDATES:
        best = best[np.lexsort((ids[rows[best]], -scores[best]))[:CANDIDATES]]
    return Hits(segment, rows[best], scores[best])


def best_under_cap(scores: Floats, ad_ids: Array, groups: Array, cap: int) -> Integers:
    """The places of the best `CANDIDATES` among each group's best `cap`. Group 0 has no cap.

    An ad that is kept among all ads is also kept in its shard, so shards can apply this first.
    """
    depth = CANDIDATES
    while True:  # Sorting is slow, and the head is usually enough.
        depth *= 4
        least = np.partition(scores, -depth)[-depth] if depth < len(scores) else -np.inf
        head = np.flatnonzero(scores >= least)
        head = head[np.lexsort((ad_ids[head], -scores[head], groups[head]))]
        own = groups[head]
        kept = head[(np.arange(len(own)) - own.searchsorted(own) < cap) | (own == 0)]
        if len(kept) >= CANDIDATES or depth >= len(scores):
            return kept[np.lexsort((ad_ids[kept], -scores[kept]))[:CANDIDATES]]


def cut_score(scores: Floats) -> np.float32:
    """The score of the last candidate, among at least `CANDIDATES` scores."""
    return np.partition(scores, -CANDIDATES)[-CANDIDATES]


def _estimated_threshold(bounds: Floats) -> float:
    """A value that about `_FIRST_PASS` bounds reach. A poor estimate costs only time."""
    if len(bounds) <= _FIRST_PASS:
        return -math.inf
    stride = min(len(bounds) // _FIRST_PASS, 8)
    place = -(_FIRST_PASS // stride)
    return float(np.partition(bounds[::stride], place)[place])


@kernel()
def _between(rows: Integers, bounds: Floats, low: float, high: float) -> Integers:
    found, count = np.empty(len(rows), np.int64), 0
    for number in range(len(rows)):
        if low <= bounds[number] < high:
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
