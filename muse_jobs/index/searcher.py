"""Searching one segment, by an exact scan or by its HNSW index."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from muse_jobs.index import planner
from muse_jobs.index.filters import NO_CONDITIONS, Conditions, has_other_filters
from muse_jobs.index.hnsw import HnswIndex, build_calibrated
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.query import CANDIDATES, Query
from muse_jobs.index.scan import Scanned, scan, scores_of
from muse_jobs.index.segment import Segment
from muse_jobs.numeric.arrays import Array, Floats, Integers, Mask

NO_SCORES = np.empty(0, np.float32)
_EVERY_AD = np.empty(0, np.bool_)
_SAMPLE, _BEST_OF_SAMPLE = 1_024, 24
_QUERIES_TO_MEASURE = 16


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
    scan_cost: float = 0.0
    """Of a query with no filter, as `measured` found it."""

    def measured(self, calibration_queries: Floats) -> Self:
        """Counts a scan's work, unless even reading every ad costs less than HNSW."""
        worst = planner.scan_cost(len(self.segment), len(self.segment))
        if self.scan_cost or not planner.prefers_hnsw(self.method, worst, CANDIDATES):
            return self
        scans = (
            self._scan_for(vector, NO_CONDITIONS, _EVERY_AD, CANDIDATES, NO_SCORES)
            for vector in np.ascontiguousarray(calibration_queries[:_QUERIES_TO_MEASURE], "f4")
        )
        costs = [planner.scan_cost(each.codes_read, each.vectors_read) for each in scans]
        return replace(self, scan_cost=float(np.mean(costs)))

    @property
    def needs_hnsw(self) -> bool:
        """Whether the planner would choose HNSW for a query with no filter, its best case."""
        fetch = round(CANDIDATES * self.overfetch)
        return planner.prefers_hnsw(self.method, self.scan_cost, fetch)

    def with_hnsw(self, calibration_queries: Floats) -> Self:
        """Builds and calibrates an HNSW index, unless no query would use it."""
        if not (measured := self.measured(calibration_queries)).needs_hnsw:
            return measured
        vectors = self.segment.vectors
        hnsw, overfetch, recall = build_calibrated(vectors, calibration_queries, CANDIDATES)
        if overfetch is None:
            return replace(measured, hnsw_recall=recall)
        return replace(measured, hnsw=hnsw, overfetch=overfetch, hnsw_recall=recall)

    def eligible(self, query: Query, among: Integers | None = None) -> Integers:
        rows = self.segment.filter_columns.eligible(query, self.radius_km, among)
        return rows if self.alive is None else rows[self.alive[rows]]

    def search(self, queries: Sequence[Query], known: Sequence[Floats] = ()) -> list[Hits]:
        """Each query's best eligible ads by MUSE.0, as many as its depth.

        `known` has, for each query, the best scores of other segments. An ad that cannot be a
        candidate beside those may be left out.
        """
        return [
            best_of(
                self.all_scored(query)
                if query.cap or query.keywords
                else self.search_hnsw(query) or self._scan(query, own),
                query,
            )
            for query, own in zip(queries, known or [NO_SCORES] * len(queries), strict=True)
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

    def _scan(self, query: Query, known: Floats) -> Hits:
        allowed = _EVERY_AD if self.alive is None else self.alive
        if has_other_filters(query):
            allowed = np.zeros(len(self.segment), np.bool_)
            allowed[self.eligible(query)] = True
        wanted = self.segment.filter_columns.conditions(query, self.radius_km)
        rows, scores, *_ = self._scan_for(query.vector, wanted, allowed, query.depth, known)
        return Hits(self.segment, rows, scores)

    def _scan_for(
        self, vector: Floats, wanted: Conditions, allowed: Mask, depth: int, known: Floats
    ) -> Scanned:
        segment = self.segment
        codes, columns = segment.quantised.for_kernels, segment.filter_columns.for_kernels
        return scan(segment.vectors, codes, columns, allowed, vector, wanted, depth, known)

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
        if not planner.prefers_hnsw(self.method, passing.mean() * self.scan_cost, fetch):
            return None
        if (near := self.hnsw.nearest(query.vector, fetch)) is None:
            return None
        rows, needed = self.eligible(query, near), round(CANDIDATES * self.overfetch)
        return self.scored(query, rows[:needed]) if len(rows) >= needed else None


def first_tier_scores(segment: Segment, rows: Integers, query: Query) -> Floats:
    return scores_of(segment.vectors, rows, query.vector)


def best_of(hits: Hits, query: Query) -> Hits:
    """As many as the query's depth, under its cap, with ties settled by ad id."""
    segment, rows, scores = hits
    if len(rows) <= query.depth and not query.cap:
        return hits
    ids, employers = segment.filter_columns.ids.codes, segment.filter_columns.employers
    if query.cap:
        groups = segment.fingerprints_of(rows)["job"] if query.caps_copies else employers[rows]
        best = best_under_cap(scores, ids[rows], groups, query.cap)
        return Hits(segment, rows[best], scores[best])
    best = (scores >= np.partition(scores, -query.depth)[-query.depth]).nonzero()[0]
    if len(best) > query.depth:
        best = best[np.lexsort((ids[rows[best]], -scores[best]))[: query.depth]]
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
