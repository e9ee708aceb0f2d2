"""A request's way through the gateway: admission, the catalogue, the recommender, and a page."""

import logging
import time
from collections.abc import Awaitable
from typing import NamedTuple, TypeVar

from muse_jobs.ab_tests.assignment import Assignment
from muse_jobs.ab_tests.definition import Experiment
from muse_jobs.errors import (
    DeadlineExceededError,
    InvalidInputError,
    NotFoundError,
    OverloadedError,
    UnavailableError,
)
from muse_jobs.places.gazetteer import Place
from muse_jobs.queries.reader import Understood
from muse_jobs.ranking.backend import Found
from muse_jobs.ranking.rankers import NEAREST, SIMILAR
from muse_jobs.ranking.reasons import Reasons
from muse_jobs.v1.records_pb2 import Ad
from muse_server.catalogue.release_counts import with_release
from muse_server.gateway.admission import Admission
from muse_server.gateway.async_catalogue import AsyncCatalogue
from muse_server.gateway.fan_out import time_to_wait
from muse_server.gateway.loaded_release import LoadedRelease
from muse_server.gateway.paging import Page
from muse_server.gateway.parsed_request import ParsedRequest, Row
from muse_server.gateway.release_manager import ReleaseManager
from muse_server.gateway.scoreboard import Scoreboard
from muse_server.gateway.seeker_skills import SeekerSkills, restore_skills
from muse_server.gateway.skill_lookup import needs_skills
from muse_server.telemetry import logs, metrics, traces

ResultT = TypeVar("ResultT")
_log = logging.getLogger(__name__)


class Answer(NamedTuple):
    page: Page
    model_id: str
    found: Found
    assignment: Assignment | None
    """Set if an A/B test chose the ranker."""
    ads: dict[str, Ad] | None
    """By id, if they or their reasons were asked for. `None` if the catalogue did not answer."""
    places: dict[str, Place | None] | None
    reasons: dict[str, Reasons] | None
    """By ad id, if they were asked for. `None` if they could not be computed."""
    understood: Understood | None
    nearest_km: float | None
    seeker: Row
    """With the coordinates of any place that it names."""


class RequestHandler:
    def __init__(
        self,
        releases: ReleaseManager,
        catalogue: AsyncCatalogue,
        seeker_skills: SeekerSkills,
        admission: Admission,
        experiment: Experiment | None,
        scoreboard: Scoreboard,
    ) -> None:
        self._releases, self._catalogue, self._seeker_skills = releases, catalogue, seeker_skills
        self.admission, self._experiment = admission, experiment
        self._scoreboard = scoreboard

    def stamp_request_id(self) -> str:
        """Puts the serving release into the request id, so that later events count for it."""
        stamped = with_release(logs.request_id.get(), self._releases.current.release.id)
        logs.request_id.set(stamped)
        return stamped

    async def answer(
        self, request: ParsedRequest, seconds: float, using: LoadedRelease | None = None
    ) -> Answer:
        """A rollout tries a release by `using` it, and that answer is not counted."""
        if using is None:
            self.stamp_request_id()
        loaded, deadline = using or self._releases.current, time.monotonic() + seconds
        ranker, assignment = self._choose_ranker(request, loaded)
        with self.admission.place():
            if request.stored_id:
                request = await self._with_stored_row(request, loaded, time_to_wait(deadline))
            request = await loaded.understand(request, time_to_wait(deadline))
            if ranker == NEAREST and request.row.get("latitude") is None:
                raise InvalidInputError("order DISTANCE needs a place, in the seeker or the query")
            loaded.recall_past_ads(request)
            await self._fill_skills(request, loaded, deadline)
            with traces.stage("encode"):
                query = await loaded.encode(request)
            recommender = loaded.recommenders[ranker]
            ((matches, found),) = await recommender.search([query], request.paging.cut, deadline)
            _check_completeness(found, request)
            page = request.paging.page(matches)
            nearest_km, is_first_page = None, not request.paging.cut.given
            has_radius = request.understood and request.understood.radius_km is not None
            if has_radius and is_first_page and not (page.scores or found.unavailable):
                searching = recommender.nearest_km(query, deadline)
                nearest_km = await _unless_unavailable(searching, request)
            ads = await self._read_ads(request, list(page.scores), deadline)
            places = None
            if ads and "place" in request.ad_fields:
                finding = loaded.places_of(ads, time_to_wait(deadline))
                places = await _unless_unavailable(finding, request)
            reasons: dict[str, Reasons] | None = {}
            if request.include_reasons and ads is None:
                reasons = None
            elif request.include_reasons and ads:
                with traces.stage("explain"):
                    explaining = loaded.explain(request.row, query, ads, time_to_wait(deadline))
                    reasons = await _unless_unavailable(explaining, request)
        if using is None:
            self._scoreboard.note(loaded, request, len(page.scores))
        model_id, understood = loaded.release.model_id, request.understood
        return Answer(
            page,
            model_id,
            found,
            assignment,
            ads,
            places,
            reasons,
            understood,
            nearest_km,
            request.row,
        )

    def _choose_ranker(
        self, request: ParsedRequest, loaded: LoadedRelease
    ) -> tuple[str, Assignment | None]:
        """If an A/B test chooses, the request id carries the arm, and so will later events."""
        experiment, seeker_id = self._experiment, request.stored_id or request.row.get("seeker_id")
        if experiment is None or request.ranker or not seeker_id:
            return request.ranker or loaded.default_ranker, None
        assignment = Assignment(experiment.name, experiment.arm_of(seeker_id))
        logs.request_id.set(assignment.stamp(logs.request_id.get()))
        return experiment.arms[assignment.arm].ranker, assignment

    async def _with_stored_row(
        self, request: ParsedRequest, loaded: LoadedRelease, seconds: float
    ) -> ParsedRequest:
        id_, read = request.stored_id, self._catalogue.read
        if request.ranker != SIMILAR:
            request, kept = await loaded.stored.filled(request, seconds)
            if loaded.skills:
                restore_skills(request.row, kept, loaded.skills.inference)
            return request
        if not (found := await read(lambda stores: stores.ads.ever.get([id_]), seconds)):
            raise NotFoundError("ad_id is not in the catalogue")
        return request.with_ad(found[id_])

    async def _fill_skills(
        self, request: ParsedRequest, loaded: LoadedRelease, deadline: float
    ) -> None:
        if loaded.skills is None:
            return
        seekers, ads = [request.row], request.latest_past_ads if loaded.encoder.uses_history else []
        if request.ranker == SIMILAR:
            seekers, ads = [], seekers
        is_first_use = request.stored_id and any(map(needs_skills, seekers))
        if any(map(needs_skills, seekers + ads)):
            with self.admission.aside(), traces.stage("skills"):
                await loaded.skills.fill(seekers, ads, deadline)
        if is_first_use:
            self._seeker_skills.queue(request.stored_id)

    async def _read_ads(
        self, request: ParsedRequest, ids: list[str], deadline: float
    ) -> dict[str, Ad] | None:
        if not (ids and (request.ad_fields or request.include_reasons)):
            return {}
        ads = self._catalogue.read(lambda stores: stores.ads.ever.get(ids), time_to_wait(deadline))
        return await _unless_unavailable(ads, request)


def _check_completeness(found: Found, request: ParsedRequest) -> None:
    _, unavailable, stale = found
    if unavailable:
        if request.require_complete:
            raise UnavailableError(f"these regions did not answer: {', '.join(unavailable)}")
        metrics.PARTIAL_ANSWERS.inc()
        _log.info("partial answer", extra={"fields": {"unavailable_regions": unavailable}})
    if stale and request.require_complete:
        raise UnavailableError(f"these regions lag behind the catalogue: {', '.join(stale)}")


async def _unless_unavailable(extra: Awaitable[ResultT], request: ParsedRequest) -> ResultT | None:
    try:
        return await extra
    except (UnavailableError, DeadlineExceededError, OverloadedError):
        if request.require_complete:
            raise
        return None
