"""The inferred skills of a request's rows: from memory, from the shards, or else from the text."""

import math
import time
from collections.abc import Sequence

from muse_jobs.features.inferred_skills import (
    INFERRED_SKILLS,
    SERVER_CACHE_SIZE,
    SkillInference,
    Skills,
    text_digest,
)
from muse_jobs.index.embedded_ads import EMBEDDED
from muse_jobs.model.runtimes import DEADLINE
from muse_server.cluster.workers import Workers
from muse_server.gateway.parsed_request import Row
from muse_server.gateway.shards import Shards

_THREADS, _TEXTS_WAITING = 4, 256
_LONGEST_LOOKUP_SECONDS = 1.0
_LOOKUP_SHARE = 0.4


def needs_skills(row: Row) -> bool:
    is_done = INFERRED_SKILLS in row or EMBEDDED in row
    return bool(row.get("text")) and not row.get("skills") and not is_done


class SkillLookup:
    def __init__(self, inference: SkillInference, shards: Shards) -> None:
        self.inference, self._shards = inference, shards
        inference.cache_size = SERVER_CACHE_SIZE
        # A request takes one of these threads at a time, so a long text holds up no other.
        self._workers = Workers("the model", threads=_THREADS, max_waiting=_TEXTS_WAITING)

    async def fill(self, seekers: Sequence[Row], ads: Sequence[Row], deadline: float) -> None:
        """Adds `INFERRED_SKILLS` to the rows that need it, so that encoding reads no text."""
        own, theirs = (
            [(text_digest(row["text"]), row) for row in rows if needs_skills(row)]
            for rows in (seekers, ads)
        )
        found = self.inference.cached(digest for digest, _ in own + theirs)
        if missing := {digest for digest, _ in theirs} - found.keys():
            found |= await self._indexed(missing, deadline)
        for digest, row in own + theirs:
            if digest not in found:
                found[digest] = await self._workers.run(
                    self._read, row["text"], seconds=deadline - time.monotonic()
                )
            row[INFERRED_SKILLS] = found[digest]

    def _read(self, text: str) -> Skills:
        """To its end, whatever the deadline, so that a caller who tries again finds it read."""
        DEADLINE.set(math.inf)
        return self.inference.skills_of(text)

    async def _indexed(self, digests: set[int], deadline: float) -> dict[int, Skills]:
        seconds = min(_LOOKUP_SHARE * (deadline - time.monotonic()), _LONGEST_LOOKUP_SECONDS)
        found = await self._shards.inferred_skills(digests, seconds)
        self.inference.remember(found)
        return found
