"""Running the towers: ads to embeddings, and seekers to queries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from muse_jobs.arrays import Array, Doubles, Integers
from muse_jobs.features.bags import NO_TERMS, terms_of
from muse_jobs.features.history import Histories
from muse_jobs.features.space import Features
from muse_jobs.model.folder import AD_TOWER, SEEKER_TOWER, Model
from muse_jobs.runtimes import MAX_BATCH, Runtime
from muse_jobs.search.query import Query, Rules
from muse_jobs.search.segment import Embeddings
from muse_jobs.tables.table import Table


@dataclass(frozen=True)
class PastAds:
    """The histories of a table of seekers, one row an event."""

    ads: Table
    owners: Integers
    """The seeker's row."""
    days: Doubles


class Encoder:
    def __init__(self, model: Model, runtime: Runtime) -> None:
        self._model, self._runtime = model, runtime

    def embed_ads(self, ads: Features) -> Embeddings:
        return in_batches(self._tower(AD_TOWER), ads, {"known": ads.known[:, None]})

    def queries(
        self,
        seekers: Table,
        rules: Sequence[Rules],
        days: Sequence[int | None],
        past: PastAds | None = None,
    ) -> list[Query]:
        """One query a seeker, with their rules and day. Past ads are never offered again."""
        space = self._model.space
        features = space.featurize(seekers, "seeker")
        histories, past_features = Histories.none(seekers.size), None
        past_vectors = np.zeros((0, sum(self._model.card.facets.values())), np.float32)
        if past and past.ads.size:
            rules = _excluding(rules, past)
            if self._model.card.uses_history:
                events, shape = np.arange(past.ads.size), (seekers.size, past.ads.size)
                histories = Histories.of_events(past.owners, events, past.days, shape)
                past_features = space.featurize(past.ads, "ad")
                past_vectors = self.embed_ads(past_features).vectors
        inputs = history_inputs(histories, past_vectors)
        embeddings = in_batches(self._tower(SEEKER_TOWER), features, inputs)
        return build_queries(features, embeddings, histories, past_features, rules, days)

    def _tower(self, network: str) -> Callable[[dict[str, Array]], Embeddings]:
        return lambda inputs: Embeddings(**self._runtime.run(network, inputs))


def history_inputs(histories: Histories, ad_vectors: Array) -> dict[str, Array]:
    """The seeker tower's own inputs: the mean vector of the past ads, and how many they are."""
    return {"history": histories.weights @ ad_vectors, "past_ads": histories.lengths[:, None]}


def in_batches(
    tower: Callable[[dict[str, Array]], Embeddings], features: Features, extra: dict[str, Array]
) -> Embeddings:
    if len(features) <= MAX_BATCH:
        return tower(features.tower_inputs() | extra)
    spans = [slice(start, start + MAX_BATCH) for start in range(0, len(features), MAX_BATCH)]
    parts = [
        in_batches(tower, features[span], {name: array[span] for name, array in extra.items()})
        for span in spans
    ]
    return Embeddings(*map(np.concatenate, zip(*parts, strict=True)))


def build_queries(
    seekers: Features,
    embeddings: Embeddings,
    histories: Histories,
    past_ads: Features | None,
    rules: Sequence[Rules],
    days: Sequence[int | None],
) -> list[Query]:
    facts = seekers.facts.copy()
    facts["last_active"] = histories.last_active
    words = tokens = None
    if past_ads is not None:
        words, tokens = histories.weights @ past_ads.words, histories.weights @ past_ads.tokens
    return [
        Query(
            vector=embeddings.vectors[row],
            layers=embeddings.layers[row],
            facts=facts[row],
            skills=terms_of(seekers.skills, row),
            past_words=NO_TERMS if words is None else terms_of(words, row),
            past_tokens=NO_TERMS if tokens is None else terms_of(tokens, row),
            rules=rules[row],
            at=days[row],
        )
        for row in range(len(seekers))
    ]


def _excluding(rules: Sequence[Rules], past: PastAds) -> list[Rules]:
    seen: list[list[str]] = [[] for _ in rules]
    for owner, ad_id in zip(past.owners, past.ads.texts("ad_id"), strict=True):
        if ad_id:
            seen[owner].append(ad_id)
    return [
        replace(own, excluded_ad_ids=(*own.excluded_ad_ids, *ids)) if ids else own
        for own, ids in zip(rules, seen, strict=True)
    ]
