"""Running the towers: ads to embeddings, and seekers to queries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from muse_jobs.features.bags import NO_TERMS, terms_of
from muse_jobs.features.featuriser import Features, FeatureSpace
from muse_jobs.features.history import Histories
from muse_jobs.index.query import Query, Rules
from muse_jobs.index.segment import Embeddings, Segment, index_ads
from muse_jobs.model.folder import AD_TOWER, SEEKER_TOWER, Model
from muse_jobs.model.runtimes import MAX_BATCH, Runtime
from muse_jobs.numeric.arrays import Array, Doubles, Integers
from muse_jobs.occupations.coder import TitleReader
from muse_jobs.schema.table import Table

if TYPE_CHECKING:
    import polars as pl

Embed = Callable[[dict[str, Array]], Embeddings]
"""A tower, from its inputs by name."""


@dataclass(frozen=True)
class PastAds:
    """The histories of a table of seekers, one row an event."""

    ads: Table
    owners: Integers
    """The seeker's row."""
    days: Doubles

    @classmethod
    def of_events(cls, events: "pl.DataFrame") -> Self:
        """From a frame with `owner`, `date` and the ads' columns."""
        table = Table.from_frame(events.sort("owner", "ad_id"))
        return cls(table, table.numbers("owner").astype(np.int64), table.numbers("date"))


@dataclass(frozen=True)
class Encoder:
    space: FeatureSpace
    runtime: Runtime
    width: int
    """Of an ad's vector."""
    uses_history: bool
    read_titles: TitleReader

    @classmethod
    def of(cls, model: Model, runtime: Runtime) -> Self:
        card, titles = model.card, TitleReader.of(model, runtime)
        return cls(model.space, runtime, sum(card.facets.values()), card.uses_history, titles)

    def index(self, ads: Table) -> Segment:
        return index_ads(self.read_titles(ads), self.space, self.embed_ads)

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
        features = self.space.featurize(self.read_titles(seekers), "seeker")
        histories, past_features = Histories.none(seekers.size), None
        past_vectors = np.zeros((0, self.width), np.float32)
        if past and past.ads.size:
            rules = _excluding(rules, past)
            if self.uses_history:
                events, shape = np.arange(past.ads.size), (seekers.size, past.ads.size)
                histories = Histories.of_events(past.owners, events, past.days, shape)
                kept = histories.weights.indices
                histories = replace(histories, weights=histories.weights[:, kept])
                past_ads = self.read_titles(past.ads.take(kept.tolist()))
                past_features = self.space.featurize(past_ads, "ad")
                past_vectors = self.embed_ads(past_features).vectors
        inputs = history_inputs(histories, past_vectors)
        embeddings = in_batches(self._tower(SEEKER_TOWER), features, inputs)
        return build_queries(features, embeddings, histories, past_features, rules, days)

    def ad_queries(
        self, ads: Table, rules: Sequence[Rules], days: Sequence[int | None]
    ) -> list[Query]:
        """Each ad in the place of a seeker, to find others like it."""
        features = self.space.featurize(self.read_titles(ads), "ad")
        histories = Histories.none(ads.size)
        return build_queries(features, self.embed_ads(features), histories, None, rules, days)

    def _tower(self, network: str) -> Embed:
        return lambda inputs: Embeddings(**self.runtime.run(network, inputs))


def history_inputs(histories: Histories, ad_vectors: Array) -> dict[str, Array]:
    """The seeker tower's own inputs: the mean vector of the past ads, and how many they are."""
    return {"history": histories.weights @ ad_vectors, "past_ads": histories.lengths[:, None]}


def in_batches(tower: Embed, features: Features, extra: dict[str, Array]) -> Embeddings:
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
    return [own.excluding(ids) for own, ids in zip(rules, seen, strict=True)]
