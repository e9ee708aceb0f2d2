"""One release in a gateway: its recommenders, and the batching of their encoding."""

import time
from collections.abc import Hashable, Mapping
from dataclasses import replace
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np

from muse_jobs.errors import FailedPreconditionError, InvalidInputError
from muse_jobs.index.embedded_ads import EMBEDDED, EmbeddedAd
from muse_jobs.index.encoder import Encoder, PastAds
from muse_jobs.index.query import Query
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import Runtime
from muse_jobs.places.gazetteer import Place, needs_finding
from muse_jobs.queries.reader import Asked, QueryReader, Reading
from muse_jobs.ranking.rankers import ORDERS, RANKERS, SIMILAR, open_ranker, ranker_name
from muse_jobs.ranking.reasons import Explainer, Reasons
from muse_jobs.recommender import Recommender
from muse_jobs.schema.columns import day_number
from muse_jobs.schema.messages import read_stored_ad
from muse_jobs.schema.table import Table
from muse_jobs.v1.records_pb2 import Ad
from muse_server.cluster.batcher import Batcher
from muse_server.cluster.releases import Release
from muse_server.cluster.workers import Workers
from muse_server.gateway.admission import Admission
from muse_server.gateway.async_catalogue import AsyncCatalogue
from muse_server.gateway.intake import let_calls_in
from muse_server.gateway.parsed_request import CONTENT_KEY, ParsedRequest, Row
from muse_server.gateway.remembered import Remembered
from muse_server.gateway.shards import Shards
from muse_server.gateway.skill_lookup import SkillLookup
from muse_server.gateway.stored_seekers import StoredSeekers
from muse_server.options import GatewayOptions
from muse_server.telemetry import traces


class Shared(NamedTuple):
    """What a gateway gives each of its releases."""

    options: GatewayOptions
    catalogue: AsyncCatalogue
    admission: Admission
    is_embedded: bool


class LoadedRelease:
    """A request uses one release from start to end, so vectors of two models never meet."""

    def __init__(
        self, release: Release, model: Model, runtime: Runtime, shards: Shards, shared: Shared
    ) -> None:
        card, options, most = model.card, shared.options, shared.options.max_requests
        self.release, self.needed_at = release, time.monotonic()
        self.trained_at = card.trained_at
        self.encoder, self.shards = Encoder.of(model, runtime), shards
        self._remembered, self._admission = Remembered(), shared.admission
        self.stored = StoredSeekers(
            shared.catalogue,
            shards,
            self._remembered,
            card,
            partial(let_calls_in, shared.admission),
        )
        inference = self.encoder.occupation_coder.skills
        self.skills = SkillLookup(inference, self.shards) if inference else None
        recommender = partial(Recommender, self.encoder, self.shards, stage=traces.stage)
        self.recommenders = {
            name: recommender(open_ranker(name, model, runtime))
            for name in (*RANKERS, SIMILAR, *ORDERS)
        }
        self.default_ranker, self.at = ranker_name(model, options.tier, options.ranker), options.at
        self._is_light = shared.is_embedded and not (card.has_taxonomy or card.has_encoder)
        self._worker = Workers("the model")
        self._seekers = Batcher(self._encode_seekers, max_waiting=most, before=self._gather)
        self._ads = Batcher[ParsedRequest, Query](
            partial(self._worker.run, self._encode, SIMILAR), max_waiting=most
        )
        self._model, self._reading = model, Workers("the model", max_waiting=most)
        self._reader = QueryReader(model, self.encoder.occupation_coder)
        self._queries = Batcher[Asked, Reading | InvalidInputError](
            partial(self._reading.run, self._reader.read), max_waiting=most
        )
        self._explainer = Explainer(self.encoder, card.facets)
        # Reasons have their own thread, so that no request queues behind another's reasons.
        self._explaining = Workers("the model", max_waiting=most)

    async def understand(self, request: ParsedRequest, seconds: float) -> ParsedRequest:
        """Finds the seeker's place, and reads the query in one batch with others."""
        if _names_a_place(request.row):
            path = "ad" if request.ranker == SIMILAR else "seeker"
            row = await self._reading.run(self._located, request.row, path, seconds=seconds)
            request = replace(request, row=row)
        if not request.text:
            return request
        with traces.stage("understand"):
            reading = await self._queries.submit(Asked(request.text, request.row, request.filters))
        if isinstance(reading, InvalidInputError):
            raise reading
        return replace(request, **reading._asdict())

    async def check_places(self, rows: Mapping[str, Row], seconds: float) -> None:
        """`rows` are by their path in a request."""
        if named := {path: row for path, row in rows.items() if _names_a_place(row)}:
            await self._reading.run(
                list, map(self._located, named.values(), named), seconds=seconds
            )

    async def places_of(self, ads: Mapping[str, Ad], seconds: float) -> dict[str, Place | None]:
        """By id, of the ads that name a place and have no coordinates."""
        unplaced = ((id_, ad) for id_, ad in ads.items() if not ad.HasField("latitude"))
        named = {id_: ad for id_, ad in unplaced if needs_finding(ad.place or None, None)}
        if not (named and self._model.can_search):
            return {}

        def find() -> dict[str, Place | None]:
            gazetteer = self._model.gazetteer()
            return {id_: gazetteer.find(ad.place, ad.region or None) for id_, ad in named.items()}

        return await self._reading.run(find, seconds=seconds)

    def recall_past_ads(self, request: ParsedRequest) -> None:
        """Gives its past ads their vectors, if they have been embedded before."""
        if ads := [ad for ad, _, _ in request.history if EMBEDDED not in ad]:
            for ad, known in zip(
                ads, self._remembered.ads(ad[CONTENT_KEY] for ad in ads), strict=True
            ):
                if known:
                    ad[EMBEDDED] = known

    async def encode(self, request: ParsedRequest) -> Query:
        """The request is encoded in one batch with whichever others are waiting."""
        if request.encoded:
            return replace(request.encoded, filters=request.filters, at=self._today())
        query = await (self._ads if request.ranker == SIMILAR else self._seekers).submit(request)
        if request.encoding_key:
            self._remembered.keep_seeker(request.encoding_key, query)
        return query

    async def explain(
        self, seeker: Row, query: Query, ads: Mapping[str, Ad], seconds: float
    ) -> dict[str, Reasons]:
        deadline, rows = time.monotonic() + seconds, list[Row]()
        if self.skills:
            rows = await self._explaining.run(
                list, map(read_stored_ad, ads.values()), seconds=seconds
            )
            await self.skills.fill([], rows, deadline)

        def explain() -> dict[str, Reasons]:
            seekers = Table.from_rows([seeker] * len(ads))
            table = Table.from_rows(rows or [read_stored_ad(ad) for ad in ads.values()])
            reasons = self._explainer.explain(seekers, np.tile(query.vector, (len(ads), 1)), table)
            return dict(zip(ads, reasons, strict=True))

        return await self._explaining.run(explain, seconds=deadline - time.monotonic())

    def warm_up(self, *, with_titles: bool) -> None:
        anyone = Table.from_rows([{"title": "warm-up", "text": "warm-up"} if with_titles else {}])
        for ranker in (self.default_ranker, SIMILAR):
            if not np.isfinite(self.recommenders[ranker].encode(anyone, [None])[0].vector).all():
                raise FailedPreconditionError(
                    f"{self.release.model}: failed its warm-up: a vector is not finite"
                )

    def _located(self, row: Row, path: str) -> Row:
        place = self._model.gazetteer().require(row["place"], row.get("region"), f"{path}.place")
        return row | {"latitude": place.latitude, "longitude": place.longitude}

    def _today(self) -> int:
        return day_number(self.at or date.today())

    async def _gather(self) -> None:
        """Each batch has a fixed cost, about that of encoding a dozen seekers. While the shards
        have a queue, a request loses nothing by waiting here for others to join its batch.
        """
        if not self._seekers.is_full:
            await self.shards.linger()
        await let_calls_in(self._admission)

    async def _encode_seekers(self, requests: list[ParsedRequest]) -> list[Query]:
        unembedded = {
            ad[CONTENT_KEY]: ad
            for each in requests
            for ad in (each.latest_past_ads if self.encoder.uses_history else ())
            if EMBEDDED not in ad
        }
        if unembedded:
            embedded = await self._worker.run(self._embed, unembedded)
            for ad in (ad for each in requests for ad, _, _ in each.history if EMBEDDED not in ad):
                if known := embedded.get(ad[CONTENT_KEY]):
                    ad[EMBEDDED] = known
        # A millisecond or two of Python costs less on the loop than in a thread that vies with it.
        if self._is_light:
            return self._encode(self.default_ranker, requests)
        return await self._worker.run(self._encode, self.default_ranker, requests)

    def _embed(self, ads: dict[Hashable, Row]) -> dict[Hashable, EmbeddedAd]:
        whole = self.encoder.embed_past(Table.from_rows([*ads.values()]))
        embedded = dict(zip(ads, EmbeddedAd.each_of(whole, np.arange(len(ads))), strict=True))
        for key, ad in embedded.items():
            self._remembered.keep_ad(key, ad)
        return embedded

    def _encode(self, ranker: str, requests: list[ParsedRequest]) -> list[Query]:
        history = [event for each in requests for event in each.history]
        columns = {name: [event.ad.get(name) for event in history] for name in ("ad_id", EMBEDDED)}
        past = PastAds(
            ads=Table(len(history), columns),
            owners=np.repeat(np.arange(len(requests)), [len(each.history) for each in requests]),
            days=np.array([event.day for event in history], np.float64),
            kinds=np.array([event.kind for event in history], np.int64),
        )
        rows = Table.from_rows([each.row for each in requests])
        days = [self._today()] * len(requests)
        filters, keywords = (
            [each.filters for each in requests],
            [each.keywords for each in requests],
        )
        return self.recommenders[ranker].encode(rows, days, past, filters, keywords)


def _names_a_place(row: Row) -> bool:
    return needs_finding(row.get("place"), row.get("latitude"))
