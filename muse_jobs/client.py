"""Blocking and asyncio clients of a gateway."""

from collections.abc import Iterable
from typing import Self

import grpc

from muse_jobs.errors import InvalidInputError, from_rpc_error
from muse_jobs.v1.recommendation_pb2 import Filter, PastAd, RecommendRequest, RecommendResponse
from muse_jobs.v1.recommendation_pb2_grpc import RecommendationServiceStub
from muse_jobs.v1.records_pb2 import Seeker

_MAX_REQUEST_BYTES = 4 << 20


class Client:
    """A connection to the gateway at `target` (host:port). Threads may share it.

    `timeout` is the deadline of each call, in seconds.
    """

    def __init__(self, target: str, *, timeout: float = 10.0) -> None:
        self._channel = grpc.insecure_channel(target)
        self._stub = RecommendationServiceStub(self._channel)
        self._timeout = timeout

    def recommend(
        self,
        seeker: Seeker,
        *,
        page_size: int = 10,
        filter: Filter | None = None,
        history: Iterable[PastAd] = (),
    ) -> RecommendResponse:
        """The best open ads for `seeker`. A failed call raises a `MuseError`."""
        request = _request(seeker, page_size, filter, history)
        try:
            return self._stub.Recommend(request, timeout=self._timeout)
        except grpc.RpcError as error:
            raise from_rpc_error(error) from error

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """`Client` for asyncio. Create it inside the event loop that will use it."""

    def __init__(self, target: str, *, timeout: float = 10.0) -> None:
        self._channel = grpc.aio.insecure_channel(target)
        self._stub = RecommendationServiceStub(self._channel)
        self._timeout = timeout

    async def recommend(
        self,
        seeker: Seeker,
        *,
        page_size: int = 10,
        filter: Filter | None = None,
        history: Iterable[PastAd] = (),
    ) -> RecommendResponse:
        """The best open ads for `seeker`. A failed call raises a `MuseError`."""
        request = _request(seeker, page_size, filter, history)
        try:
            return await self._stub.Recommend(request, timeout=self._timeout)
        except grpc.RpcError as error:
            raise from_rpc_error(error) from error

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _request(
    seeker: Seeker, page_size: int, filter: Filter | None, history: Iterable[PastAd]
) -> RecommendRequest:
    request = RecommendRequest(seeker=seeker, page_size=page_size, filter=filter, history=history)
    if request.ByteSize() > _MAX_REQUEST_BYTES:  # gRPC would report it as overload.
        raise InvalidInputError("a request must be at most 4 MiB; send less history or less text")
    return request
