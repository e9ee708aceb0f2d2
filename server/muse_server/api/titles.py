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


class _Ask(NamedTuple):
    titles: Sequence[str]
    listed: int


class TitleServicer:
    def __init__(self, reader: Callable[[], OccupationCoder]) -> None:
        self._reader = reader
        # A thread of its own, so that a large batch holds up no recommendation.
        worker = Workers("the model")
        self._batcher = Batcher[_Ask, list[TitleMatch]](
            lambda asks: worker.run(self._match, asks), max_batch=8, max_waiting=256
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

    def _submit(self, titles: dict[str, str], listed: int) -> asyncio.Future[list[TitleMatch]]:
        """`titles` are by the name of their field."""
        for name, title in titles.items():
            if rule := TYPED_TITLE.broken_rule([title]):
                raise InvalidInputError(f"{name} {rule}")
        if not 0 <= listed <= MAX_CANDIDATES:
            raise InvalidInputError(f"candidate_count must be from 0 to {MAX_CANDIDATES}")
        return self._batcher.submit(_Ask(list(titles.values()), listed))

    def _match(self, asks: list[_Ask]) -> list[list[TitleMatch]]:
        matcher = self._reader().matcher
        if matcher is None:
            raise FailedPreconditionError("the model has no taxonomy; train it with --taxonomy")
        titles = [title for ask in asks for title in ask.titles]
        found = iter(matcher.candidates(titles, max(1, *(ask.listed for ask in asks))))
        return [
            [
                TitleMatch(
                    occupation=_message(best) if (best := matcher.accepted(candidates)) else None,
                    candidates=map(_message, candidates[: ask.listed]),
                )
                for candidates in islice(found, len(ask.titles))
            ]
            for ask in asks
        ]


def _message(candidate: Candidate) -> Occupation:
    code, label, confidence = candidate
    return Occupation(code=code, label=label, confidence=confidence)
