"""Reading the stored seekers of concurrent requests in one batch.

Every request reads its seeker, so a write or an event shows at once. Past ads are read only if
neither this release nor its shards have their vectors.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

from muse_jobs.errors import DeadlineExceededError, NotFoundError
from muse_jobs.features.history import MAX_PAST_ADS
from muse_jobs.index.embedded_ads import EMBEDDED
from muse_jobs.index.query import Query
from muse_jobs.model.folder import ModelCard
from muse_jobs.schema.messages import read_stored_ad, read_stored_seeker
from muse_server.catalogue.seekers import KeptSkills, Profile
from muse_server.cluster.batcher import Batcher
from muse_server.gateway.async_catalogue import AsyncCatalogue, Stores
from muse_server.gateway.parsed_request import (
    CONTENT_KEY,
    ParsedRequest,
    PastEvent,
    Row,
    each_ad_once,
)
from muse_server.gateway.remembered import Remembered
from muse_server.gateway.shards import Shards
from muse_server.telemetry import traces

ResultT = TypeVar("ResultT")
_LONGEST_READ_SECONDS = 2.0
"""A batch that takes longer goes on by itself, so that one lost connection holds up no other."""


class _Read(NamedTuple):
    profile: Profile
    encoded: Query | None
    ads: dict[str, Row]
    """By id, unless the seeker is `encoded`."""


class StoredSeekers:
    def __init__(
        self,
        catalogue: AsyncCatalogue,
        shards: Shards,
        remembered: Remembered,
        card: ModelCard,
        before: Callable[[], Awaitable[None]],
    ) -> None:
        self._catalogue, self._shards, self._remembered = catalogue, shards, remembered
        self._history_length = MAX_PAST_ADS if card.uses_history else 0
        # A model in format 1 has no signature. It never learned from clicks, and answers as it did.
        self._with_clicks = card.uses_history and card.signature is not None
        self._batcher = Batcher(
            self._read_batch, max_waiting=None, before=before, patience=_LONGEST_READ_SECONDS
        )

    async def filled(
        self, request: ParsedRequest, seconds: float
    ) -> tuple[ParsedRequest, KeptSkills | None]:
        """With the seeker's row, history and exclusions, and their encoding if it is known."""
        try:
            with traces.stage("catalogue_read"):
                async with asyncio.timeout(seconds):
                    read = await self._batcher.submit((request, time.monotonic() + seconds))
        except TimeoutError as error:
            raise DeadlineExceededError("the catalogue did not answer in time") from error
        if read is None:
            raise NotFoundError("seeker_id is not in the catalogue")
        profile, encoded, ads = read
        stored = [
            PastEvent(ads[ad_id], float(day), kind)
            for ad_id, day, _, kind in profile.history
            if ad_id in ads
        ]
        filled = replace(
            request,
            row=read_stored_seeker(profile.row.seeker),
            history=each_ad_once([*request.history, *stored]),
            filters=request.filters.excluding(profile.left_out),
            encoding_key=profile.version if request.is_encoded_as_stored else None,
            encoded=encoded,
        )
        return filled, profile.row.kept

    async def _read_batch(self, batch: list[tuple[ParsedRequest, float]]) -> list[_Read | None]:
        """Only the reading is left to a thread, since Python there would vie with the loop's."""
        requests, deadline = [each for each, _ in batch], max(end for _, end in batch)
        ids, length = {each.stored_id for each in requests}, self._history_length
        profiles = await self._read(
            lambda stores: stores.seekers.profiles(ids, length, with_clicks=self._with_clicks),
            deadline,
        )
        found, positions = list[tuple[Profile, Query | None] | None](), dict[str, int]()
        for request in requests:
            if (profile := profiles.get(request.stored_id)) is None:
                found.append(None)
                continue
            is_reusable = request.is_encoded_as_stored
            encoded = self._remembered.seeker(profile.version) if is_reusable else None
            if encoded is None:
                positions.update((ad_id, position) for ad_id, _, position, _ in profile.history)
            found.append((profile, encoded))
        ads = await self._past_ads(positions, deadline) if positions else {}
        return [each and _Read(*each, {} if each[1] else ads) for each in found]

    async def _past_ads(self, positions: dict[str, int], deadline: float) -> dict[str, Row]:
        embedded = self._shards.embedded_ads(positions)
        keys = [key for key in positions.items() if key[0] not in embedded]
        known = zip(keys, self._remembered.ads(keys), strict=True)
        embedded.update((ad_id, ad) for (ad_id, _), ad in known if ad)
        rows: dict[str, Row] = {key: {"ad_id": key, EMBEDDED: ad} for key, ad in embedded.items()}
        if missing := [ad_id for ad_id, _ in keys if ad_id not in embedded]:
            read = await self._read(lambda stores: _rows(stores, missing), deadline)
            rows |= {key: row | {CONTENT_KEY: (key, positions[key])} for key, row in read.items()}
        return rows

    async def _read(self, work: Callable[[Stores], ResultT], deadline: float) -> ResultT:
        return await self._catalogue.read(work, deadline - time.monotonic(), is_stage=False)


def _rows(stores: Stores, ad_ids: list[str]) -> dict[str, Row]:
    return {ad_id: read_stored_ad(ad) for ad_id, ad in stores.ads.ever.get(ad_ids).items()}
