"""Blocking and asyncio clients of a gateway."""

from collections.abc import Iterable
from typing import Any, Self

import grpc
from google.protobuf.message import Message

from muse_jobs.errors import InvalidInputError, from_rpc_error
from muse_jobs.v1.recommendation_pb2 import Filter, PastAd, RecommendRequest, RecommendResponse
from muse_jobs.v1.recommendation_pb2_grpc import RecommendationServiceStub
from muse_jobs.v1.records_pb2 import Seeker
from muse_jobs.v1.titles_pb2 import BatchMatchTitlesRequest, MatchTitleRequest, TitleMatch
from muse_jobs.v1.titles_pb2_grpc import TitleServiceStub

_MAX_REQUEST_BYTES = 4 << 20


class Client:
    """A connection to the gateway at `target` (host:port). Threads may share it.

    `timeout` is the deadline of each call, in seconds. A failed call raises a `MuseError`.
    """

    def __init__(self, target: str, *, timeout: float = 10.0) -> None:
        self._channel = grpc.insecure_channel(target)
        self._recommendations = RecommendationServiceStub(self._channel)
        self._titles = TitleServiceStub(self._channel)
        self._timeout = timeout

    def recommend(
        self,
        seeker: Seeker,
        *,
        page_size: int = 10,
        filter: Filter | None = None,
        history: Iterable[PastAd] = (),
    ) -> RecommendResponse:
        """The best open ads for `seeker`."""
        request = RecommendRequest(
            seeker=seeker, page_size=page_size, filter=filter, history=history
        )
        return self._call(self._recommendations.Recommend, request)

    def match_title(self, title: str, *, candidate_count: int = 0) -> TitleMatch:
        """The title's occupation. With no match, `HasField("occupation")` is false."""
        request = MatchTitleRequest(title=title, candidate_count=candidate_count)
        return self._call(self._titles.MatchTitle, request)

    def match_titles(self, titles: list[str], *, candidate_count: int = 0) -> list[TitleMatch]:
        """`match_title` for up to 256 titles in one call."""
        request = _batch(titles, candidate_count)
        return list(self._call(self._titles.BatchMatchTitles, request).matches)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: Any, request: Message) -> Any:
        try:
            return method(_within_limit(request), timeout=self._timeout)
        except grpc.RpcError as error:
            raise from_rpc_error(error) from error


class AsyncClient:
    """`Client` for asyncio. Create it inside the event loop that will use it."""

    def __init__(self, target: str, *, timeout: float = 10.0) -> None:
        self._channel = grpc.aio.insecure_channel(target)
        self._recommendations = RecommendationServiceStub(self._channel)
        self._titles = TitleServiceStub(self._channel)
        self._timeout = timeout

    async def recommend(
        self,
        seeker: Seeker,
        *,
        page_size: int = 10,
        filter: Filter | None = None,
        history: Iterable[PastAd] = (),
    ) -> RecommendResponse:
        request = RecommendRequest(
            seeker=seeker, page_size=page_size, filter=filter, history=history
        )
        return await self._call(self._recommendations.Recommend, request)

    async def match_title(self, title: str, *, candidate_count: int = 0) -> TitleMatch:
        request = MatchTitleRequest(title=title, candidate_count=candidate_count)
        return await self._call(self._titles.MatchTitle, request)

    async def match_titles(
        self, titles: list[str], *, candidate_count: int = 0
    ) -> list[TitleMatch]:
        request = _batch(titles, candidate_count)
        return list((await self._call(self._titles.BatchMatchTitles, request)).matches)

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, method: Any, request: Message) -> Any:
        try:
            return await method(_within_limit(request), timeout=self._timeout)
        except grpc.RpcError as error:
            raise from_rpc_error(error) from error


def _batch(titles: list[str], candidate_count: int) -> BatchMatchTitlesRequest:
    if isinstance(titles, str):  # Protobuf would take it for a list of letters.
        raise InvalidInputError("titles must be a list; for one title, call match_title")
    return BatchMatchTitlesRequest(titles=titles, candidate_count=candidate_count)


def _within_limit(request: Message) -> Message:
    if request.ByteSize() > _MAX_REQUEST_BYTES:  # gRPC would report it as overload.
        raise InvalidInputError("a request must be at most 4 MiB; send less history or less text")
    return request
