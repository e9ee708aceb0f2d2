"""Rankers: from queries to scored candidates, over the shards that one process holds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from muse_jobs.errors import InvalidInputError
from muse_jobs.features.geography import kilometres_from
from muse_jobs.features.pairs import RECENT_DAY, pair_features
from muse_jobs.index.query import CANDIDATES, Query
from muse_jobs.index.searcher import Hits, Searcher, best_of, first_tier_scores
from muse_jobs.index.segment import Segment
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import Runtime
from muse_jobs.model.signature import RERANKERS
from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.numeric.intrinsics import prefetch
from muse_jobs.numeric.kernels import kernel
from muse_jobs.ranking.merge import Candidates
from muse_jobs.ranking.preferences import Preferences
from muse_jobs.ranking.retrieval import Search, as_candidates, retrieve

FIRST_TIER = "muse0"
PREFERENCES = "preferences"
SIMILAR = "similar"
"""The ranker for a query that is an ad."""
NEWEST, NEAREST = ORDERS = "newest", "nearest"
_LAST = -1e5
_RELEVANCE_SCALE = 10
_SEEKERS_PER_CALL = 8
"""Enough to spread the cost of a call, and few enough for the activations to stay in cache."""
_AHEAD = 8
_LANES = 8
"""Lists are padded to a multiple of this. A kernel sums a ragged end in another order, so an ad's
score would depend on its place in the list, and so on the sharding."""


class Head(NamedTuple):
    network: str
    column: int


HEADS = {
    "muse1": Head("muse1", 0),
    "muse2-application": Head("muse2", 0),
    "muse2-hire": Head("muse2", 1),
    "muse2": Head("muse2", 2),
}
RANKERS = (FIRST_TIER, *HEADS, PREFERENCES)


class Ranker(Protocol):
    @property
    def name(self) -> str:
        """The name that `open_ranker` knows it by, if any."""

    @property
    def rank_term(self) -> Floats:
        """[CANDIDATES]: what the merge adds to a final score, by first-tier rank."""

    @property
    def scores_every_ad(self) -> bool:
        """Whether its cost grows with the number of eligible ads."""

    def candidates(self, searches: Sequence[Search]) -> list[Candidates]: ...


def ranker_name(model: Model, tier: int | None = None, name: str | None = None) -> str:
    """The ranker that `--tier` or `--ranker` names, or else the model's default."""
    if tier is not None and name is not None:
        raise InvalidInputError("give --tier or --ranker, not both")
    if name is not None and name not in RANKERS:
        raise InvalidInputError(f"no ranker {name!r}; choose from {', '.join(RANKERS)}")
    return name or (model.card.default_ranker if tier is None else f"muse{tier}")


def open_ranker(name: str, model: Model, runtime: Runtime) -> Ranker:
    if name == FIRST_TIER:
        return FirstTier()
    if name == SIMILAR:
        return Exhaustive(_cosines, name)
    if name in ORDERS:
        return BY_DATE if name == NEWEST else BY_DISTANCE
    if name == PREFERENCES:
        return Exhaustive(Preferences(**model.card.settings[PREFERENCES]).score, name)
    head = HEADS[name]
    rank_term = model.rank_terms[head.network][head.column]
    return Reranker(name, runtime, head, rank_term, model.signature.pair_features)


class FirstTier:
    """MUSE.0 alone."""

    name = FIRST_TIER
    rank_term = np.zeros(CANDIDATES, np.float32)
    scores_every_ad = False

    def candidates(self, searches: Sequence[Search]) -> list[Candidates]:
        return [as_candidates(parts) for parts in retrieve(searches)]


@dataclass(frozen=True)
class Exhaustive:
    """Scores every eligible ad, with no first tier."""

    score: Callable[[Query, Segment, Integers], Floats]
    name: str = ""
    rank_term = FirstTier.rank_term
    scores_every_ad = True

    def candidates(self, searches: Sequence[Search]) -> list[Candidates]:
        return [as_candidates(list(self._hits(*search))) for search in searches]

    def _hits(self, query: Query, shards: Sequence[Searcher]) -> Iterator[Hits]:
        for shard in shards:
            rows, boosts = shard.matching(query)
            if len(rows):
                scores = self._joined(query, shard.segment, rows, boosts)
                yield best_of(Hits(shard.segment, rows, scores), query)

    def _joined(self, query: Query, segment: Segment, rows: Integers, boosts: Floats) -> Floats:
        return self.score(query, segment, rows) + boosts


@dataclass(frozen=True)
class Ordered(Exhaustive):
    """By a key such as the date. Relevance adds less than `leeway`, and so only settles ties."""

    leeway: float = 0.0

    def _joined(self, query: Query, segment: Segment, rows: Integers, boosts: Floats) -> Floats:
        relevance = (first_tier_scores(segment, rows, query) + boosts) / _RELEVANCE_SCALE
        ties = self.leeway * (0.5 + 0.5 * relevance / (1 + abs(relevance)))
        return (np.nan_to_num(self.score(query, segment, rows), nan=_LAST) + ties).astype(
            np.float32
        )


@dataclass(frozen=True)
class Reranker:
    """MUSE.0's candidates, scored again by one head of MUSE.1 or MUSE.2."""

    name: str
    runtime: Runtime
    head: Head
    rank_term: Floats
    pair_features: tuple[str, ...]
    scores_every_ad = False

    def candidates(self, searches: Sequence[Search]) -> list[Candidates]:
        retrieved = retrieve(searches)
        found = [as_candidates(parts) for parts in retrieved]
        pending = [number for number, parts in enumerate(retrieved) if parts]
        pending.sort(key=lambda number: len(found[number].ad_ids))  # To pad less.
        starts = range(0, len(pending), _SEEKERS_PER_CALL)
        groups = [pending[start : start + _SEEKERS_PER_CALL] for start in starts]
        calls = (
            self._inputs([(searches[number].query, retrieved[number]) for number in group])
            for group in groups
        )
        outputs = self.runtime.run_each(self.head.network, calls)
        for group, output in zip(groups, outputs, strict=True):
            for number, row in zip(group, output["scores"][..., self.head.column], strict=True):
                own, query = found[number], searches[number].query
                final = row[: len(own.ad_ids)]
                if query.keywords:  # The network knows nothing of their share.
                    plain = [first_tier_scores(*part[:2], query) for part in retrieved[number]]
                    final = final + (own.first_scores - np.concatenate(plain))
                found[number] = own._replace(final_scores=final)
        return found

    def _inputs(self, group: Sequence[tuple[Query, list[Hits]]]) -> dict[str, Array]:
        """Padded with zeros to the longest list. A candidate's score depends on no other's."""
        reranker = RERANKERS.index(self.head.network)
        seekers = np.stack([query.reranker_embeddings[reranker] for query, _ in group])
        longest = max(sum(len(part.rows) for part in parts) for _, parts in group)
        shape = len(group), longest + -longest % _LANES
        ads = np.empty((*shape, seekers.shape[1]), np.float32)
        pairs = np.empty((*shape, len(self.pair_features)), np.float32)
        first_scores = np.empty(shape, np.float32)
        for number, (query, parts) in enumerate(group):
            start = 0
            for segment, rows, scores in parts:
                span = number, slice(start, start + len(rows))
                _copy_embeddings(segment.reranker_embeddings, reranker, rows, ads[span])
                first_scores[span] = (
                    first_tier_scores(segment, rows, query) if query.keywords else scores
                )
                start += len(rows)
            own = [(segment, rows) for segment, rows, _ in parts]
            pair_features(query, own, self.pair_features, out=pairs[number, :start])
            if start < shape[1]:
                ads[number, start:] = pairs[number, start:] = first_scores[number, start:] = 0
        return {"seeker": seekers, "ads": ads, "pairs": pairs, "first_scores": first_scores}


@kernel()
def _copy_embeddings(
    reranker_embeddings: Floats, reranker: int, rows: Integers, out: Floats
) -> None:
    assert out.shape == (len(rows), reranker_embeddings.shape[2])
    for number, row in enumerate(rows):
        if number + _AHEAD < len(rows):
            prefetch(reranker_embeddings[:, reranker], rows[number + _AHEAD], 2)
        own, copy = reranker_embeddings[row, reranker], out[number]
        for place in range(len(copy)):
            copy[place] = own[place]


def _days(query: Query, segment: Segment, rows: Integers) -> Floats:
    return segment.filter_columns.opens[rows] - RECENT_DAY


def _less_km(query: Query, segment: Segment, rows: Integers) -> Array:
    return -kilometres_from(segment.filter_columns.positions[rows], query.dense["position"])


def _cosines(query: Query, segment: Segment, rows: Integers) -> Floats:
    vectors = segment.vectors.take(rows, axis=0)
    squares = np.einsum("ad,ad->a", vectors, vectors) * (query.vector @ query.vector)
    return np.einsum("ad,d->a", vectors, query.vector) / np.sqrt(squares + np.float32(1e-12))


BY_DATE, BY_DISTANCE = Ordered(_days, NEWEST, leeway=0.9), Ordered(_less_km, NEAREST, leeway=1e-3)
