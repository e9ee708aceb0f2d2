"""The first tier over several shards, which share one threshold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from muse_jobs.index.query import Query
from muse_jobs.index.searcher import NO_SCORES, Hits, Searcher
from muse_jobs.numeric.arrays import Floats
from muse_jobs.ranking.merge import Candidates, joined


class Search(NamedTuple):
    """A query, and the shards that it was routed to."""

    query: Query
    shards: Sequence[Searcher]
    """Nearest first: that one gives the highest threshold, so the others read fewer ads."""


def retrieve(searches: Sequence[Search]) -> list[list[Hits]]:
    """Each query's first-tier candidates: the hits of each shard that has some."""
    found: list[list[Hits]] = [[] for _ in searches]
    known = [NO_SCORES] * len(searches)
    for turn in range(max((len(search.shards) for search in searches), default=0)):
        by_shard: dict[int, list[int]] = {}
        for number, (_, shards) in enumerate(searches):
            if turn < len(shards):
                by_shard.setdefault(id(shards[turn]), []).append(number)
        for numbers in by_shard.values():
            queries = [searches[number].query for number in numbers]
            shard = searches[numbers[0]].shards[turn]
            parts = shard.search(queries, [known[number] for number in numbers])
            for number, query, hits in zip(numbers, queries, parts, strict=True):
                if len(hits.rows):
                    found[number].append(hits)
                    known[number] = _best_scores(known[number], hits.scores, query.depth)
    return [
        _cut(parts, search.query, scores)
        for parts, search, scores in zip(found, searches, known, strict=True)
    ]


def as_candidates(parts: Sequence[Hits]) -> Candidates:
    each = [
        Candidates(
            segment.ad_ids(rows),
            scores,
            scores,
            segment.filter_columns.employers.take(rows),
            segment.fingerprints_of(rows),
        )
        for segment, rows, scores in parts
    ]
    return joined(each)


def _best_scores(some: Floats, more: Floats, depth: int) -> Floats:
    scores = np.concatenate((some, more)) if len(some) else more
    return np.partition(scores, -depth)[-depth:] if len(scores) > depth else scores


def _cut(parts: list[Hits], query: Query, best_scores: Floats) -> list[Hits]:
    """Drops the ads that cannot be candidates, to save reranking them."""
    if len(parts) <= 1:
        return parts
    if query.cap:
        whole = as_candidates(parts)
        best = np.zeros(len(whole.ad_ids), np.bool_)
        best[whole.best_under_cap(query)] = True
        masks = np.split(best, np.cumsum([len(each.rows) for each in parts])[:-1])
    else:
        least = best_scores.min()
        masks = [hits.scores >= least for hits in parts]
    return [
        Hits(segment, rows, scores[kept])
        for (segment, all_rows, scores), kept in zip(parts, masks, strict=True)
        if len(rows := all_rows[kept])
    ]
