"""The rerankers' examples: a held-out pair among its seeker's own first-tier candidates.

They are made by the same search and pair-feature code as in serving.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np

from muse_jobs.cli.processes import usable_cores
from muse_jobs.features.pairs import pair_features
from muse_jobs.index.encoder import Embed, build_queries, history_inputs, in_batches
from muse_jobs.index.query import CANDIDATES, Query, QueryFilter
from muse_jobs.index.searcher import Searcher
from muse_jobs.index.segment import Segment, segment_of
from muse_jobs.numeric.arrays import Array, Doubles, Floats, Integers, Mask
from muse_training.datasets.training_set import TrainingSet
from muse_training.models.muse import Muse, Tower
from muse_training.train.muse0_objective import held_out_histories

_QUERIES_PER_SEARCH = 256
_UNDATED_SHARE = 0.5
"""Batch jobs may rank with no date, so this share of the lists is made without one."""


@dataclass(frozen=True)
class ListwiseExamples:
    """In every list the pair's own ad comes first, and the negatives follow."""

    seekers: Floats
    """[lists, inputs]: MUSE.0's vector, then the seeker's numbers."""
    ads: Integers
    """[lists, slots]"""
    pairs: Array
    """[lists, slots, features], in half precision."""
    first_scores: Floats
    first_ranks: Integers
    """From 0."""
    log_weights: Floats
    """The log of how many candidates a negative stands for; -inf in an empty slot."""
    passed_over: Floats
    """[lists, the last few slots]: for an ad that was shown and not taken, the log of its position
    divided by that of the pair's own ad; NaN in an empty slot. These stand for no candidates."""
    grades: Array
    positions: Integers
    """Of each list's pair, among those that were asked for."""

    def __len__(self) -> int:
        return len(self.grades)

    def __getitem__(self, rows: Integers | Mask | slice) -> "ListwiseExamples":
        return ListwiseExamples(**{name: column[rows] for name, column in vars(self).items()})


def rank_strata(count: int, *, top_heavy: bool) -> Integers:
    """The edges of up to `count` bands of rank, each of which gives one negative."""
    spaced: Doubles = np.linspace(0, CANDIDATES, count + 1)
    if top_heavy:
        spaced = np.geomspace(20, CANDIDATES + 20, count + 1) - 20
    return np.unique(spaced.round().astype(np.int64))


def index_training_set(ad_tower: Embed, training_set: TrainingSet) -> Segment:
    embeddings = in_batches(ad_tower, training_set.ads, {})
    return segment_of(training_set.ads, embeddings, training_set.filter_columns)


def pair_queries(
    seeker_tower: Embed,
    training_set: TrainingSet,
    segment: Segment,
    rows: Integers,
    rng: np.random.Generator,
) -> list[Query]:
    """The query that each pair's seeker would have made on its day."""
    pairs, histories = training_set.pairs[rows], held_out_histories(training_set, rows, rng)
    seekers, past = training_set.seekers[pairs.seekers], histories.weights
    past_ids = [ad_id.decode() for ad_id in segment.ad_ids(past.indices).tolist()]
    filters = [QueryFilter(excluded_ad_ids=tuple(past_ids[a:b])) for a, b in pairwise(past.indptr)]
    embeddings = in_batches(seeker_tower, seekers, history_inputs(histories, segment.vectors))
    days, with_terms = pairs.query_days, training_set.featuriser.is_prior
    queries = build_queries(
        seekers, embeddings, histories, training_set.ads, filters, days, with_terms
    )
    return list(map(training_set.region_map.placed, queries))


def listwise_examples(
    muse: Muse,
    training_set: TrainingSet,
    segment: Segment,
    rows: Integers,
    strata: Integers,
    rng: np.random.Generator,
    with_passed_over: bool = False,
) -> ListwiseExamples:
    """One list for each of the pairs in `rows` that the first tier retrieves."""
    pairs, names = training_set.pairs[rows], training_set.pair_features
    queries = pair_queries(Tower(muse, "seeker").embed, training_set, segment, rows, rng)
    vectors = np.array([query.vector for query in queries], np.float32)
    vectors = vectors.reshape(len(rows), segment.vectors.shape[1])
    shown = training_set.passed_over[rows]
    most_shown = int(np.diff(shown.indptr).max(initial=0)) if with_passed_over else 0
    shape = len(rows), len(strata) + most_shown
    lists = ListwiseExamples(
        seekers=np.hstack([vectors, training_set.seekers.numbers[pairs.seekers]]),
        ads=np.zeros(shape, np.int64),
        pairs=np.zeros((*shape, len(names)), np.float16),
        first_scores=np.zeros(shape, np.float32),
        first_ranks=np.zeros(shape, np.int64),
        log_weights=np.full(shape, -np.inf, np.float32),
        passed_over=np.full((len(rows), most_shown), np.nan, np.float32),
        grades=pairs.grades,
        positions=np.arange(len(rows)),
    )
    searcher = Searcher(segment, training_set.radius_km)
    with ThreadPoolExecutor(usable_cores()) as threads:  # The scan releases the GIL.
        hits = chain.from_iterable(
            threads.map(
                lambda query: searcher.search([query])[0],
                queries[start : start + _QUERIES_PER_SEARCH],
            )
            for start in range(0, len(rows), _QUERIES_PER_SEARCH)
        )
        for number, (_, found, scores) in enumerate(hits):
            order = np.argsort(-scores, kind="stable")
            found, scores = found[order], scores[order]
            own_rank = np.flatnonzero(found == pairs.ads[number])
            if not len(own_rank):
                continue
            edges = np.append(strata[strata < len(found)], len(found))
            drawn = rng.integers(edges[:-1], edges[1:])
            usable = (found[drawn, None] != training_set.ads_of(pairs.seekers[number])).all(axis=1)
            ranks = np.append(own_rank, drawn[usable])
            places = np.arange(len(ranks))
            lists.log_weights[number, places] = np.log(np.append(1, np.diff(edges)[usable]))
            if most_shown:
                span = slice(shown.indptr[number], shown.indptr[number + 1])
                theirs, which = np.nonzero(found[:, None] == shown.indices[span])
                lists.passed_over[number, : len(which)] = np.log(shown.data[span][which])
                ranks = np.append(ranks, theirs)
                places = np.append(places, len(strata) + np.arange(len(which)))
            query = queries[number]
            if rng.random() < _UNDATED_SHARE:
                query = replace(query, at=None)
            slots = number, places
            lists.ads[slots], lists.first_ranks[slots] = found[ranks], ranks
            lists.first_scores[slots] = scores[ranks]
            lists.pairs[slots] = pair_features(query, [(segment, found[ranks])], names)
    return lists[lists.log_weights[:, 0] == 0]
