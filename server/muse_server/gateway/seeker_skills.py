"""Inferring stored seekers' skills in the background, and keeping them with their rows."""

import asyncio
import logging
from collections.abc import Iterable

from muse_jobs.errors import MuseError
from muse_jobs.features.inferred_skills import INFERRED_SKILLS, SkillInference, text_digest
from muse_jobs.schema.messages import read_stored_seeker
from muse_jobs.v1.catalogue_pb2 import StoredSeeker
from muse_server.catalogue.seekers import KeptSkills
from muse_server.cluster.workers import Workers
from muse_server.gateway.async_catalogue import AsyncCatalogue
from muse_server.gateway.parsed_request import Row
from muse_server.gateway.release_manager import ReleaseManager
from muse_server.gateway.skill_lookup import needs_skills

_SEEKERS_WAITING = 100_000
_CATALOGUE_SECONDS = 10.0
_log = logging.getLogger(__name__)


class SeekerSkills:
    """No caller waits for it. A seeker whom it misses is queued again on their first request."""

    def __init__(self, releases: ReleaseManager, catalogue: AsyncCatalogue) -> None:
        self._releases, self._catalogue, self._worker = releases, catalogue, Workers("the model")
        self._waiting = asyncio.LifoQueue[str](_SEEKERS_WAITING)

    def note_written(self, written: Iterable[StoredSeeker]) -> None:
        if self._releases.current.skills:
            for seeker in (each.seeker for each in written):
                if seeker.text and not seeker.skills:
                    self.queue(seeker.seeker_id)

    async def run(self) -> None:
        """Runs until it is cancelled."""
        while True:
            try:
                await self._keep(await self._waiting.get())
            except MuseError:
                await asyncio.sleep(1)
            except Exception:
                _log.exception("inferring a stored seeker's skills failed")

    def queue(self, seeker_id: str) -> None:
        if not self._waiting.full():
            self._waiting.put_nowait(seeker_id)

    async def _keep(self, seeker_id: str) -> None:
        stored = await self._catalogue.read(
            lambda stores: stores.seekers.row(seeker_id), _CATALOGUE_SECONDS
        )
        if not (stored and (lookup := self._releases.current.skills)):
            return
        row, inference = read_stored_seeker(stored.seeker), lookup.inference
        restore_skills(row, stored.kept, inference)
        if not needs_skills(row):
            return
        skills = await self._worker.run(inference.skills_of, row["text"])
        kept = KeptSkills(_source(inference, row), skills)
        await self._catalogue.write(
            lambda stores: stores.seekers.keep_skills(seeker_id, stored.message, kept),
            _CATALOGUE_SECONDS,
        )


def restore_skills(row: Row, kept: KeptSkills | None, inference: SkillInference) -> None:
    """Gives a stored seeker's row its kept skills, if this matcher found them in this text."""
    if kept and needs_skills(row) and kept.source == _source(inference, row):
        row[INFERRED_SKILLS] = kept.skills


def _source(inference: SkillInference, row: Row) -> str:
    return f"{inference.matcher_id} {text_digest(row['text'])}"
