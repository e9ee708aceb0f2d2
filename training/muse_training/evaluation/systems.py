"""Running each system on every test query, through the recommender that serves."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from muse_jobs.cli.progress import progress_bar
from muse_jobs.index.encoder import Encoder
from muse_jobs.index.query import CANDIDATES, Query
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.numeric.arrays import Array, Doubles, Floats, Integers
from muse_jobs.occupations.coder import OccupationCoder
from muse_jobs.ranking.merge import Candidates
from muse_jobs.ranking.rankers import RANKERS, FirstTier, Ranker, open_ranker
from muse_jobs.ranking.retrieval import Search
from muse_jobs.recommender import Recommender
from muse_training.datasets.training_set import TrainingSet
from muse_training.evaluation.baselines.baseline import Baseline
from muse_training.evaluation.queries import HeldOutQueries
from muse_training.evaluation.windows import in_windows
from muse_training.train.skill_cache import infer_ahead

SHOWN = 10
"""How many ads of a list count as shown."""
HEAD = 100
"""How much of a list is kept, to compare it with another."""
NO_AD = -1


@dataclass(frozen=True)
class Family:
    """Rankers that share one encoding of the seekers and ads."""

    encoder: Encoder
    radius_km: float | None
    rankers: dict[str, Ranker]


@dataclass
class Run:
    """What one system made of the test queries."""

    ranks: Doubles
    """Of each test pair's ad, from 1; infinite beyond the candidates."""
    shown: list[Array] = field(default_factory=list)
    cpu_seconds: float = 0.0
    heads: list[Integers] = field(default_factory=list)
    """Each query's first `HEAD` ads, as rows of the test's ads, padded with `NO_AD`."""


class SomeFacets(FirstTier):
    """MUSE.0 with the other facets' scores left out of the sum."""

    def __init__(self, mask: Floats) -> None:
        self._mask = mask

    def candidates(self, searches: Sequence[Search]) -> list[Candidates]:
        return super().candidates(
            [
                Search(replace(query, vector=query.vector * self._mask), shards)
                for query, shards in searches
            ]
        )


def ranker_family(model: Model, names: Iterable[str]) -> Family:
    runtime = EmbeddedRuntime(model)
    rankers = {name: open_ranker(name, model, runtime) for name in names}
    return Family(Encoder.of(model, runtime), model.card.radius_km, rankers)


def model_family(model: Model) -> Family:
    """Every ranker of a model, and MUSE.0 with each facet alone and each removed."""
    family = ranker_family(model, RANKERS)
    rankers = family.rankers
    facets = model.card.facets
    owners = np.repeat(list(facets), list(facets.values()))
    for facet in facets if len(facets) > 1 else ():
        rankers[f"{facet} alone"] = SomeFacets((owners == facet).astype(np.float32))
        rankers[f"without {facet}"] = SomeFacets((owners != facet).astype(np.float32))
    return family


def champion_family(model: Model, name: str) -> Family:
    """Another model, as it ranks by default."""
    family = ranker_family(model, [model.card.default_ranker])
    return replace(family, rankers={name: family.rankers[model.card.default_ranker]})


def baseline_family(
    baseline: Baseline, training_set: TrainingSet, occupation_coder: OccupationCoder
) -> Family:
    towers = baseline.towers
    encoder = Encoder(
        training_set.featuriser, towers, towers.ad_width, training_set.has_history, occupation_coder
    )
    return Family(encoder, training_set.radius_km, {baseline.name: baseline.ranker})


def run_family(family: Family, test_queries: HeldOutQueries, description: str) -> dict[str, Run]:
    wanted = test_queries.pairs["ad_id"].cast(pl.Binary).to_list()
    rows = {ad_id: row for row, ad_id in enumerate(test_queries.ads["ad_id"].cast(pl.Binary))}
    count = len(test_queries.rows)
    edges = np.searchsorted(test_queries.pairs["query"].to_numpy(), np.arange(count + 1))
    runs = {name: Run(np.full(len(wanted), np.inf)) for name in family.rankers}
    first = 0
    events = test_queries.events if family.encoder.uses_history else None
    infer_ahead(family.encoder.occupation_coder, [test_queries.ads, events], test_queries.rows)
    with progress_bar(description, count) as advance, threadpool_limits(1, "blas"):
        for recommender, queries, encoding in _encoded(family, test_queries):
            for name, ranker in family.rankers.items():
                run, started = runs[name], time.process_time()
                lists = replace(recommender, ranker=ranker).rank(queries, CANDIDATES)
                run.cpu_seconds += encoding + time.process_time() - started
                for query, (ad_ids, *_) in enumerate(lists, first):
                    run.shown.append(ad_ids[:SHOWN].copy())
                    head = [rows[ad_id] for ad_id in ad_ids[:HEAD].tolist()]
                    run.heads.append(np.array(head + [NO_AD] * (HEAD - len(head)), np.int32))
                    places = {ad_id: place for place, ad_id in enumerate(ad_ids.tolist(), 1)}
                    span = slice(edges[query], edges[query + 1])
                    run.ranks[span] = [places.get(ad_id, np.inf) for ad_id in wanted[span]]
            first += len(queries)
            advance(len(queries))
    return runs


def _encoded(
    family: Family, test_queries: HeldOutQueries
) -> Iterator[tuple[Recommender, list[Query], float]]:
    """Chunks of queries, each with a recommender of their days' ads and its CPU seconds so far."""
    windows = in_windows(test_queries.rows, test_queries.ads, family.encoder, family.radius_km)
    for rows, shards in windows:
        recommender = Recommender(family.encoder, shards, FirstTier())
        for seekers, days, past in test_queries.chunks(rows):
            started = time.process_time()
            queries = recommender.encode(seekers, days, past)
            yield recommender, queries, time.process_time() - started
