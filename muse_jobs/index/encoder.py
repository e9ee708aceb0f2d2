"""Running the towers: ads to embeddings, and seekers to queries."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from muse_jobs.features.bags import NO_TERMS, terms_of
from muse_jobs.features.categories import category_keys
from muse_jobs.features.featuriser import Features, Featuriser
from muse_jobs.features.history import Histories
from muse_jobs.index.embedded_ads import EMBEDDED, EmbeddedAds
from muse_jobs.index.query import Query, QueryFilter
from muse_jobs.index.segment import Embeddings, Segment, index_ads
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import MAX_BATCH, Runtime
from muse_jobs.model.signature import AD_TOWER, SEEKER_TOWER
from muse_jobs.numeric.arrays import Array, Doubles, Integers
from muse_jobs.occupations.coder import OccupationCoder
from muse_jobs.places.frames import OpenGazetteer
from muse_jobs.places.gazetteer import named_places
from muse_jobs.schema.columns import PastKind
from muse_jobs.schema.table import Table

Embed = Callable[[Features, dict[str, Array]], Embeddings]
"""A tower, from some rows and its other inputs by name."""


@dataclass(frozen=True)
class PastAds:
    """The histories of a table of seekers, with one row for each event."""

    ads: Table
    owners: Integers
    """The seeker's row."""
    days: Doubles
    kinds: Integers
    """Each is a `PastKind`."""

    @classmethod
    def of_events(cls, events: pl.DataFrame) -> Self:
        """From a frame with `owner`, `date`, the ads' columns and, unless all are applications,
        `past_kind`.
        """
        if "past_kind" not in events.columns:
            events = events.with_columns(past_kind=PastKind.APPLICATION.value)
        events = events.sort("owner", "ad_id", "past_kind")
        events = events.unique(["owner", "ad_id"], keep="last", maintain_order=True)
        table = Table.from_frame(events)
        owners, kinds = (table.numbers(name).astype(np.int64) for name in ("owner", "past_kind"))
        return cls(table, owners, table.numbers("date"), kinds)

    def ad_ids(self, seekers: int, *, clicked: bool) -> list[list[str]]:
        """For each seeker: the ads that they only clicked, or else the others."""
        found: list[list[str]] = [[] for _ in range(seekers)]
        is_wanted = ((self.kinds == PastKind.CLICK) == clicked).tolist()
        for owner, ad_id, wanted in zip(
            self.owners, self.ads.texts("ad_id"), is_wanted, strict=True
        ):
            if ad_id and wanted:
                found[owner].append(ad_id)
        return found


@dataclass(frozen=True)
class Encoder:
    featuriser: Featuriser
    runtime: Runtime
    width: int
    """The width of an ad's vector."""
    uses_history: bool
    occupation_coder: OccupationCoder
    mean_lengths: Mapping[str, float] | None = None
    """If they are given, a segment gets a text index."""
    open_gazetteer: OpenGazetteer | None = None
    compares_terms: bool = False
    """Whether a query carries the seeker's own words and categorical features."""

    @classmethod
    def of(cls, model: Model, runtime: Runtime) -> Self:
        card = model.card
        return cls(
            model.featuriser,
            runtime,
            sum(card.facets.values()),
            card.uses_history,
            OccupationCoder.of(model, runtime),
            card.mean_lengths,
            model.gazetteer if card.mean_lengths else None,
            model.featuriser.is_prior,
        )

    def located(self, table: Table) -> Table:
        """Gives coordinates to the rows that name a known place."""
        if self.open_gazetteer and any(named_places(table)):
            return self.open_gazetteer().locate(table)
        return table

    def completed(self, table: Table) -> Table:
        """With the coordinates, occupations and skills that follow from its other columns."""
        return self.occupation_coder(self.located(table))

    def index(self, ads: Table) -> Segment:
        infers_skills = self.occupation_coder.skills is not None
        return index_ads(
            self.completed(ads), self.featuriser, self.embed_ads, infers_skills, self.mean_lengths
        )

    def embed_ads(self, ads: Features) -> Embeddings:
        return in_batches(partial(self._embed, AD_TOWER), ads, {})

    def embed_past(self, ads: Table) -> EmbeddedAds:
        """Embeds nothing if every ad has the column `EMBEDDED`."""
        if all(given := ads.columns.get(EMBEDDED, [None])):
            return EmbeddedAds.of(given, self.featuriser)
        features = self.featuriser.featurise(self.completed(ads), "ad")
        return EmbeddedAds(self.embed_ads(features).vectors, features.words, features.categorical)

    def queries(
        self,
        seekers: Table,
        filters: Sequence[QueryFilter],
        days: Sequence[int | None],
        past: PastAds | None = None,
    ) -> list[Query]:
        """One query for each seeker, with their filter and day. It excludes their past ads, unless
        they were only clicked.
        """
        features = self.featuriser.featurise(self.completed(seekers), "seeker")
        histories, past_ads = Histories.none(seekers.size), None
        past_vectors = np.zeros((0, self.width), np.float32)
        if past and past.ads.size:
            done_with = past.ad_ids(seekers.size, clicked=False)
            filters = [own.excluding(ids) for own, ids in zip(filters, done_with, strict=True)]
            if self.uses_history:
                events, shape = np.arange(past.ads.size), (seekers.size, past.ads.size)
                histories = Histories.of_events(past.owners, events, past.days, past.kinds, shape)
                kept = histories.weights.indices
                histories = replace(histories, weights=histories.weights[:, kept])
                past_ads = self.embed_past(past.ads.take(kept.tolist()))
                past_vectors = past_ads.vectors
        inputs = history_inputs(histories, past_vectors)
        embeddings = in_batches(partial(self._embed, SEEKER_TOWER), features, inputs)
        queries = build_queries(
            features, embeddings, histories, past_ads, filters, days, self.compares_terms
        )
        if past and (past.kinds == PastKind.CLICK).any():
            clicks = zip(queries, past.ad_ids(seekers.size, clicked=True), strict=True)
            queries = [replace(query, clicked_ad_ids=tuple(ids)) for query, ids in clicks]
        return _with_licences(queries, seekers)

    def ad_queries(
        self, ads: Table, filters: Sequence[QueryFilter], days: Sequence[int | None]
    ) -> list[Query]:
        """Treats each ad as a query, to find other ads like it."""
        features = self.featuriser.featurise(self.completed(ads), "ad")
        histories = Histories.none(ads.size)
        queries = build_queries(features, self.embed_ads(features), histories, None, filters, days)
        return _with_licences(queries, ads)

    def _embed(self, tower: str, features: Features, extra: dict[str, Array]) -> Embeddings:
        return Embeddings(**self.runtime.run(tower, features.tower_inputs() | extra))


def history_inputs(histories: Histories, ad_vectors: Array) -> dict[str, Array]:
    """The seeker tower's own inputs: the mean vector of the past ads, and how many they are."""
    return {"history": histories.weights @ ad_vectors, "past_ads": histories.lengths[:, None]}


def in_batches(tower: Embed, features: Features, extra: dict[str, Array]) -> Embeddings:
    if len(features) <= MAX_BATCH:
        return tower(features, extra)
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
    past_ads: Features | EmbeddedAds | None,
    filters: Sequence[QueryFilter],
    days: Sequence[int | None],
    with_terms: bool = False,
) -> list[Query]:
    dense = seekers.dense.copy()
    dense["last_active"] = histories.last_active
    words = categorical = None
    if past_ads is not None:
        words = histories.weights @ past_ads.words
        categorical = histories.weights @ past_ads.categorical
    return [
        Query(
            vector=embeddings.vectors[row],
            reranker_embeddings=embeddings.reranker_embeddings[row],
            dense=dense[row],
            skills=terms_of(seekers.skills, row),
            past_words=NO_TERMS if words is None else terms_of(words, row),
            past_categorical=NO_TERMS if categorical is None else terms_of(categorical, row),
            filters=filters[row],
            at=days[row],
            words=terms_of(seekers.words, row) if with_terms else NO_TERMS,
            categorical=terms_of(seekers.categorical, row) if with_terms else NO_TERMS,
        )
        for row in range(len(seekers))
    ]


def _with_licences(queries: list[Query], rows: Table) -> list[Query]:
    return [
        replace(query, licences=tuple(category_keys(own)))
        if query.filters.qualified_only
        else query
        for query, own in zip(queries, rows.lists("licences"), strict=True)
    ]
