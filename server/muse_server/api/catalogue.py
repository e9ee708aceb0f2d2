"""`muse_jobs.v1.CatalogueService`."""

import base64
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from google.protobuf.empty_pb2 import Empty

from muse_jobs.ab_tests.definition import RATING
from muse_jobs.errors import InvalidInputError, NotFoundError
from muse_jobs.schema.columns import POSITION, Column
from muse_jobs.schema.messages import MessageT, read_ad, read_id, read_seeker, read_value
from muse_jobs.v1 import catalogue_pb2 as v1
from muse_jobs.v1.records_pb2 import Ad, Seeker
from muse_server.api.requests import read_page_size
from muse_server.api.rpc import Context, rpc, seconds_left
from muse_server.catalogue.database import now
from muse_server.catalogue.records import Records, WriteKey
from muse_server.catalogue.release_counts import COUNTED_EVENTS
from muse_server.catalogue.seekers import RATINGS
from muse_server.gateway.async_catalogue import AsyncCatalogue, Stores
from muse_server.gateway.release_manager import ReleaseManager
from muse_server.gateway.seeker_skills import SeekerSkills
from muse_server.telemetry import metrics

MAX_BATCH = 1_000
DEFAULT_LIST_SIZE = 100
_SECONDS_AHEAD = 86_400
_GENDER = Column("gender")

ItemT = TypeVar("ItemT")
Write = Callable[[Stores], Callable[[list[ItemT], WriteKey | None], object]]
Table = Callable[[Stores], Records[MessageT]]


def _ads(stores: Stores) -> Records[Ad]:
    return stores.ads.current


def _seekers(stores: Stores) -> Records[v1.StoredSeeker]:
    return stores.seekers.current


class CatalogueServicer:
    def __init__(
        self, catalogue: AsyncCatalogue, seeker_skills: SeekerSkills, releases: ReleaseManager
    ) -> None:
        self._catalogue, self._seeker_skills, self._releases = catalogue, seeker_skills, releases
        self._event_counters = {
            name: metrics.EVENTS.labels(name) for name in COUNTED_EVENTS.values()
        }

    @rpc("write")
    async def UpsertAd(self, request: v1.UpsertAdRequest, context: Context) -> Empty:
        ads = [_checked_ad(request.ad, "ad")]
        await self._check_places(ads, "ad", context)
        return await self._write(lambda stores: stores.ads.upsert, ads, request, context)

    @rpc("write")
    async def BatchUpsertAds(self, request: v1.BatchUpsertAdsRequest, context: Context) -> Empty:
        ads = _each(request.ads, "ads", _checked_ad)
        _require_distinct([ad.ad_id for ad in ads], "ads")
        await self._check_places(ads, "ads[{}]", context)
        return await self._write(lambda stores: stores.ads.upsert, ads, request, context)

    @rpc("read")
    async def GetAd(self, request: v1.GetAdRequest, context: Context) -> Ad:
        return await self._get_one(_ads, request.ad_id, "ad_id", context)

    @rpc("read")
    async def BatchGetAds(
        self, request: v1.BatchGetAdsRequest, context: Context
    ) -> v1.BatchGetAdsResponse:
        ids = _each(request.ad_ids, "ad_ids", read_id)
        return v1.BatchGetAdsResponse(ads=await self._get(_ads, ids, context))

    @rpc("read")
    async def ListAds(self, request: v1.ListAdsRequest, context: Context) -> v1.ListAdsResponse:
        ads, token = await self._list(_ads, request, context)
        return v1.ListAdsResponse(ads=ads, next_page_token=token)

    @rpc("write")
    async def DeleteAd(self, request: v1.DeleteAdRequest, context: Context) -> Empty:
        ids = [read_id(request.ad_id, "ad_id")]
        return await self._write(lambda stores: stores.ads.delete, ids, request, context)

    @rpc("write")
    async def BatchDeleteAds(self, request: v1.BatchDeleteAdsRequest, context: Context) -> Empty:
        ids = _each(request.ad_ids, "ad_ids", read_id)
        return await self._write(lambda stores: stores.ads.delete, ids, request, context)

    @rpc("write")
    async def UpsertSeeker(self, request: v1.UpsertSeekerRequest, context: Context) -> Empty:
        seekers = [_checked_seeker(request.seeker, "seeker")]
        await self._check_places([request.seeker.seeker], "seeker.seeker", context)
        return await self._write_seekers(seekers, request, context)

    @rpc("write")
    async def BatchUpsertSeekers(
        self, request: v1.BatchUpsertSeekersRequest, context: Context
    ) -> Empty:
        seekers = _each(request.seekers, "seekers", _checked_seeker)
        _require_distinct([each.seeker.seeker_id for each in seekers], "seekers")
        await self._check_places([each.seeker for each in seekers], "seekers[{}].seeker", context)
        return await self._write_seekers(seekers, request, context)

    @rpc("seekers")
    async def GetSeeker(self, request: v1.GetSeekerRequest, context: Context) -> v1.StoredSeeker:
        return await self._get_one(_seekers, request.seeker_id, "seeker_id", context)

    @rpc("seekers")
    async def BatchGetSeekers(
        self, request: v1.BatchGetSeekersRequest, context: Context
    ) -> v1.BatchGetSeekersResponse:
        ids = _each(request.seeker_ids, "seeker_ids", read_id)
        return v1.BatchGetSeekersResponse(seekers=await self._get(_seekers, ids, context))

    @rpc("seekers")
    async def ListSeekers(
        self, request: v1.ListSeekersRequest, context: Context
    ) -> v1.ListSeekersResponse:
        seekers, token = await self._list(_seekers, request, context)
        return v1.ListSeekersResponse(seekers=seekers, next_page_token=token)

    @rpc("write")
    async def DeleteSeeker(self, request: v1.DeleteSeekerRequest, context: Context) -> Empty:
        ids = [read_id(request.seeker_id, "seeker_id")]
        return await self._write(lambda stores: stores.seekers.delete, ids, request, context)

    @rpc("write")
    async def BatchDeleteSeekers(
        self, request: v1.BatchDeleteSeekersRequest, context: Context
    ) -> Empty:
        ids = _each(request.seeker_ids, "seeker_ids", read_id)
        return await self._write(lambda stores: stores.seekers.delete, ids, request, context)

    @rpc("write")
    async def RecordEvents(self, request: v1.RecordEventsRequest, context: Context) -> Empty:
        events = _each(request.events, "events", _checked_event)
        added = await self._catalogue.write(
            lambda stores: stores.seekers.record(events), seconds_left(context)
        )
        for name, counter in self._event_counters.items():
            counter.inc(sum(each.counts[name] for each in added.values()))
        return Empty()

    async def _check_places(
        self, records: Sequence[Ad | Seeker], path: str, context: Context
    ) -> None:
        rows = {
            path.format(number): (read_ad if isinstance(each, Ad) else read_seeker)(each, path)
            for number, each in enumerate(records)
            if each.place
        }
        if rows:
            await self._releases.current.check_places(rows, seconds_left(context))

    async def _write_seekers(
        self, seekers: list[v1.StoredSeeker], request: Any, context: Context
    ) -> Empty:
        await self._write(lambda stores: stores.seekers.upsert, seekers, request, context)
        self._seeker_skills.note_written(seekers)
        return Empty()

    async def _write(
        self, method: Write[ItemT], items: list[ItemT], request: Any, context: Context
    ) -> Empty:
        text = request.idempotency_key and read_id(request.idempotency_key, "idempotency_key")
        content = request.DESCRIPTOR.name.encode() + request.SerializeToString(deterministic=True)
        key = WriteKey.of(text, content)
        await self._catalogue.write(
            lambda stores: method(stores)(items, key), seconds_left(context)
        )
        return Empty()

    async def _get(
        self, table: Table[MessageT], ids: list[str], context: Context
    ) -> list[MessageT]:
        found = await self._catalogue.read(
            lambda stores: table(stores).get(ids), seconds_left(context)
        )
        return [found[id_] for id_ in dict.fromkeys(ids) if id_ in found]

    async def _get_one(
        self, table: Table[MessageT], id_: str, path: str, context: Context
    ) -> MessageT:
        if not (found := await self._get(table, [read_id(id_, path)], context)):
            raise NotFoundError(f"{path} is not in the catalogue")
        return found[0]

    async def _list(
        self,
        table: Table[MessageT],
        request: v1.ListAdsRequest | v1.ListSeekersRequest,
        context: Context,
    ) -> tuple[list[MessageT], str]:
        size = read_page_size(request.page_size, DEFAULT_LIST_SIZE)
        try:
            after = base64.b64decode(request.page_token, b"-_", validate=True).decode()
        except ValueError as error:
            raise InvalidInputError("page_token is not from an answer to this call") from error
        after = after and read_id(after, "page_token")
        records, last = await self._catalogue.read(
            lambda stores: table(stores).page(after, size), seconds_left(context)
        )
        return records, base64.urlsafe_b64encode((last or "").encode()).decode()


def _each(items: Sequence[ItemT], name: str, check: Callable[[ItemT, str], ItemT]) -> list[ItemT]:
    if len(items) > MAX_BATCH:
        raise InvalidInputError(f"{name} must have at most {MAX_BATCH:,} items")
    return [check(item, f"{name}[{number}]") for number, item in enumerate(items)]


def _require_distinct(ids: Sequence[str], name: str) -> None:
    firsts: dict[str, int] = {}
    for number, id_ in enumerate(ids):
        if firsts.setdefault(id_, number) != number:
            raise InvalidInputError(f"{name}[{number}] has the id of {name}[{firsts[id_]}]")


def _checked_ad(ad: Ad, path: str) -> Ad:
    ad.DiscardUnknownFields()
    ad.ad_id = read_id(ad.ad_id, f"{path}.ad_id")
    read_ad(ad, path)
    return ad


def _checked_seeker(stored: v1.StoredSeeker, path: str) -> v1.StoredSeeker:
    stored.DiscardUnknownFields()
    stored.seeker.seeker_id = read_id(stored.seeker.seeker_id, f"{path}.seeker.seeker_id")
    read_seeker(stored.seeker, f"{path}.seeker")
    read_value(stored.gender, _GENDER, path)
    return stored


def _checked_event(event: v1.Event, path: str) -> v1.Event:
    event.seeker_id = read_id(event.seeker_id, f"{path}.seeker_id")
    event.ad_id = read_id(event.ad_id, f"{path}.ad_id")
    event.request_id = event.request_id and read_id(event.request_id, f"{path}.request_id")
    if not event.kind or event.kind not in v1.Event.Kind.values():
        raise InvalidInputError(f"{path}.kind is required")
    if event.kind in RATINGS and not event.HasField("rating"):
        raise InvalidInputError(f"{path}.rating is required")
    if event.kind not in RATINGS and event.HasField("rating"):
        raise InvalidInputError(f"{path}.rating is only for the RATED kinds")
    read_value(event.rating, RATING, path)
    if event.HasField("position"):
        read_value(event.position, POSITION, path)
    seconds, nanos = event.time.seconds, event.time.nanos
    if not (0 <= seconds <= now() // 10**6 + _SECONDS_AHEAD and 0 <= nanos < 10**9):
        raise InvalidInputError(f"{path}.time must be from 1970 to a day from now")
    return event
