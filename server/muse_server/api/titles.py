"""`muse_jobs.v1.TitleService`."""

from collections.abc import Iterable

from muse_jobs.errors import FailedPreconditionError, InvalidInputError
from muse_jobs.occupations.coder import OccupationCoder
from muse_jobs.occupations.matcher import Candidate
from muse_jobs.schema.columns import TEXT, TYPED_TITLE, Column
from muse_jobs.skills.matcher import MOST_SKILLS, FoundSkill
from muse_jobs.v1 import titles_pb2 as v1
from muse_server.api.rpc import Context, rpc
from muse_server.cluster.workers import Workers
from muse_server.gateway.release_manager import ReleaseManager
from muse_server.gateway.title_batcher import TitleBatcher

MAX_TITLES = 256
MAX_TEXTS = 16
MAX_CANDIDATES = 100


class TitleServicer:
    def __init__(self, releases: ReleaseManager) -> None:
        self._releases, self._batcher = releases, TitleBatcher(releases)
        # Texts have their own thread, so that they delay no title and no recommendation.
        self._worker = Workers("the model")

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

    @rpc("read")
    async def MatchSkills(self, request: v1.MatchSkillsRequest, context: Context) -> v1.SkillsMatch:
        (match,) = await self._match_skills({"text": request.text}, request.candidate_count)
        return match

    @rpc("read")
    async def BatchMatchSkills(
        self, request: v1.BatchMatchSkillsRequest, context: Context
    ) -> v1.BatchMatchSkillsResponse:
        if len(request.texts) > MAX_TEXTS:
            raise InvalidInputError(f"texts must have at most {MAX_TEXTS} items")
        texts = {f"texts[{number}]": text for number, text in enumerate(request.texts)}
        matches = await self._match_skills(texts, request.candidate_count)
        return v1.BatchMatchSkillsResponse(matches=matches)

    async def _match_skills(self, texts: dict[str, str], count: int) -> list[v1.SkillsMatch]:
        """One text at a time, so that batches take turns."""
        _check(texts, TEXT, count)
        coder = self._releases.current.encoder.occupation_coder
        if coder.skills is None:
            raise FailedPreconditionError(
                "the model infers no skills; train it with a --taxonomy that has skills, "
                "and leave titles.infer_skills on"
            )
        return [await self._worker.run(_skills_in, text, coder, count) for text in texts.values()]

    async def _match(self, titles: dict[str, str], candidate_count: int) -> list[v1.TitleMatch]:
        _check(titles, TYPED_TITLE, candidate_count)
        return [
            v1.TitleMatch(
                occupation=best and occupation_message(best),
                candidates=map(occupation_message, candidates),
            )
            for best, candidates in await self._batcher.match([*titles.values()], candidate_count)
        ]


def _check(texts: dict[str, str], column: Column, candidate_count: int) -> None:
    """The keys of `texts` are the names of their fields, for errors."""
    for name, text in texts.items():
        if rule := column.broken_rule([text]):
            raise InvalidInputError(f"{name} {rule}")
    if not 0 <= candidate_count <= MAX_CANDIDATES:
        raise InvalidInputError(f"candidate_count must be from 0 to {MAX_CANDIDATES}")


def _skills_in(text: str, coder: OccupationCoder, count: int) -> v1.SkillsMatch:
    matcher = coder.open_skill_matcher()
    (found,) = matcher.candidates([TEXT.normalise(text)], max(count, MOST_SKILLS))
    confident = matcher.confident(found)
    return v1.SkillsMatch(skills=_skills(confident), candidates=_skills(found[:count]))


def _skills(found: Iterable[FoundSkill]) -> list[v1.Skill]:
    return [
        v1.Skill(code=code, label=label, confidence=confidence, sentence=sentence)
        for code, label, confidence, sentence in found
    ]


def occupation_message(candidate: Candidate) -> v1.Occupation:
    code, label, confidence = candidate
    return v1.Occupation(code=code, label=label, confidence=confidence)
