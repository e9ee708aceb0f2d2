"""`muse_jobs.v1.TitleService`."""

from muse_jobs.errors import InvalidInputError
from muse_jobs.occupations.matcher import Candidate
from muse_jobs.schema.columns import TYPED_TITLE
from muse_jobs.v1 import titles_pb2 as v1
from muse_server.api.rpc import Context, rpc
from muse_server.gateway.title_batcher import TitleBatcher

MAX_TITLES = 256
MAX_CANDIDATES = 100


class TitleServicer:
    def __init__(self, batcher: TitleBatcher) -> None:
        self._batcher = batcher

    @rpc("read")
    async def MatchTitle(self, request: v1.MatchTitleRequest, context: Context) -> v1.TitleMatch:
        (match,) = await self._match({"title": request.title}, request.candidate_count)
        return match

    @rpc("read")
    async def BatchMatchTitles(
        self, request: v1.BatchMatchTitlesRequest, context: Context
    ) -> v1.BatchMatchTitlesResponse:
        if len(request.titles) > MAX_TITLES:
            raise InvalidInputError(f"titles must have at most {MAX_TITLES} items")
        titles = {f"titles[{number}]": title for number, title in enumerate(request.titles)}
        matches = await self._match(titles, request.candidate_count)
        return v1.BatchMatchTitlesResponse(matches=matches)

    async def _match(self, titles: dict[str, str], candidate_count: int) -> list[v1.TitleMatch]:
        """The keys of `titles` are the names of their fields, for errors."""
        for name, title in titles.items():
            if rule := TYPED_TITLE.broken_rule([title]):
                raise InvalidInputError(f"{name} {rule}")
        if not 0 <= candidate_count <= MAX_CANDIDATES:
            raise InvalidInputError(f"candidate_count must be from 0 to {MAX_CANDIDATES}")
        return [
            v1.TitleMatch(occupation=best and _message(best), candidates=map(_message, candidates))
            for best, candidates in await self._batcher.match([*titles.values()], candidate_count)
        ]


def _message(candidate: Candidate) -> v1.Occupation:
    code, label, confidence = candidate
    return v1.Occupation(code=code, label=label, confidence=confidence)
