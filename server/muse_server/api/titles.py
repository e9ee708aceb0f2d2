"""`muse_jobs.v1.TitleService`."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from muse_jobs.errors import FailedPreconditionError, InvalidInputError
from muse_jobs.occupations.coder import OccupationCoder
from muse_jobs.occupations.matcher import Candidate
from muse_jobs.schema.columns import TYPED_TITLE
from muse_jobs.v1.titles_pb2 import (
    BatchMatchTitlesRequest,
    BatchMatchTitlesResponse,
    MatchTitleRequest,
    Occupation,
    TitleMatch,
)
from muse_server.api.rpc import Context, rpc
from muse_server.cluster.batcher import Batcher
from muse_server.cluster.workers import Workers

MAX_TITLES = 256
MAX_CANDIDATES = 100


class _Titles(NamedTuple):
    titles: Sequence[str]
    candidate_count: int


class TitleServicer:
    def __init__(self, coder: Callable[[], OccupationCoder]) -> None:
        self._coder = coder
        # Titles have their own thread, so that a large batch delays no recommendation.
        worker = Workers("the model")
        self._batcher = Batcher[_Titles, list[TitleMatch]](
            lambda requests: worker.run(self._match, requests), max_batch=8, max_waiting=256
        )

    @rpc("read")
    async def MatchTitle(self, request: MatchTitleRequest, context: Context) -> TitleMatch:
        (match,) = await self._submit({"title": request.title}, request.candidate_count)
        return match

    @rpc("read")
    async def BatchMatchTitles(
        self, request: BatchMatchTitlesRequest, context: Context
    ) -> BatchMatchTitlesResponse:
        if len(request.titles) > MAX_TITLES:
            raise InvalidInputError(f"titles must have at most {MAX_TITLES} items")
        titles = {f"titles[{number}]": title for number, title in enumerate(request.titles)}
        return BatchMatchTitlesResponse(matches=await self._submit(titles, request.candidate_count))

    def _submit(
        self, titles: dict[str, str], candidate_count: int
    ) -> asyncio.Future[list[TitleMatch]]:
        """The keys of `titles` are the names of their fields, for errors."""
        for name, title in titles.items():
            if rule := TYPED_TITLE.broken_rule([title]):
                raise InvalidInputError(f"{name} {rule}")
        if not 0 <= candidate_count <= MAX_CANDIDATES:
            raise InvalidInputError(f"candidate_count must be from 0 to {MAX_CANDIDATES}")
        return self._batcher.submit(_Titles(list(titles.values()), candidate_count))

    def _match(self, requests: list[_Titles]) -> list[list[TitleMatch]]:
        matcher = self._coder().matcher
        if matcher is None:
            raise FailedPreconditionError("the model has no taxonomy; train it with --taxonomy")
        titles = [title for request in requests for title in request.titles]
        found = iter(
            matcher.candidates(titles, max(1, *(request.candidate_count for request in requests)))
        )
        return [
            [
                TitleMatch(
                    occupation=_message(best) if (best := matcher.accepted(candidates)) else None,
                    candidates=map(_message, candidates[: request.candidate_count]),
                )
                for candidates in islice(found, len(request.titles))
            ]
            for request in requests
        ]


def _message(candidate: Candidate) -> Occupation:
    code, label, confidence = candidate
    return Occupation(code=code, label=label, confidence=confidence)
