"""The gateway under test: how to reach it, a check before the run, and the clean-up after it."""

import asyncio
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from itertools import islice

import grpc
from pydantic import HttpUrl

from muse_jobs import InvalidInputError, Tls
from muse_jobs.v1.catalogue_pb2 import BatchDeleteAdsRequest, UpsertAdRequest
from muse_loadtest.load.calls import DELETE, RECOMMEND, Call, Calls
from muse_loadtest.load.transports import CallError, Send, over_grpc, over_http

_TIMEOUT_SECONDS = 30
_MOST_FILTERS_CHECKED = 100
_BATCH = 1_000
_PAUSES = 0.1, 0.4, 1.0
"""Before a deletion is tried again."""


@dataclass(frozen=True)
class Gateway:
    address: str
    """host:port for gRPC, or a URL for HTTP."""
    tls: Tls | None = None
    token: str | None = None

    def __post_init__(self) -> None:
        if self._is_url:
            try:
                HttpUrl(self.address)
            except ValueError:
                raise InvalidInputError(f"{self.address!r} is no URL") from None
        if self.tls and self.address.startswith("http://"):
            raise InvalidInputError("the --tls options need a URL that starts with https://")

    @property
    def _is_url(self) -> bool:
        return self.address.startswith(("http://", "https://"))

    def connect(
        self, connections: int = 1, wait_seconds: float = 0
    ) -> AbstractAsyncContextManager[Send]:
        if self._is_url:
            return over_http(self.address, self.tls, self.token)
        return over_grpc(self.address, self.tls, self.token, connections, wait_seconds)

    def check(self, calls: Calls) -> str:
        """A wrong address, token or filter is an error now, not a run of failures.

        Returns the id of the model that answers.
        """
        seekers = calls.profiles[:1] + calls.seeker_ids[:1]
        filters = islice(dict.fromkeys(calls.filters), _MOST_FILTERS_CHECKED)

        async def ask() -> str:
            async with self.connect() as send:
                for request in (*seekers[1:], *(seekers[0] + each for each in filters)):
                    answer = await send(Call(RECOMMEND, request), _TIMEOUT_SECONDS)
            return answer.model_id

        try:
            model_id = asyncio.run(ask())
        except CallError as error:
            raise error.for_the_user(f"{self.address}: ") from error
        self.delete_ads(calls.upserts[:1])  # A run that could not clean up must not start.
        return model_id

    def delete_ads(self, upserts: list[bytes]) -> None:
        if not (ids := [UpsertAdRequest.FromString(each).ad.ad_id for each in upserts]):
            return

        async def delete() -> None:
            async with self.connect() as send:
                for start in range(0, len(ids), _BATCH):
                    request = BatchDeleteAdsRequest(ad_ids=ids[start : start + _BATCH])
                    await _insist(send, Call(DELETE, request.SerializeToString()))

        try:
            asyncio.run(delete())
        except CallError as error:
            doing = f"cannot delete the ads {ids[0].rpartition('-')[0]}-*"
            raise error.for_the_user(f"{self.address}: {doing}: ") from error


async def _insist(send: Send, call: Call) -> object:
    for seconds in _PAUSES:
        try:
            return await send(call, _TIMEOUT_SECONDS)
        except CallError as error:
            if error.code not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
                raise
        await asyncio.sleep(seconds)
    return await send(call, _TIMEOUT_SECONDS)
