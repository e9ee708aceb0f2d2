"""Matching the titles of concurrent requests in one batch."""

import asyncio
from collections.abc import Sequence
from functools import partial
from itertools import islice

from muse_jobs.errors import FailedPreconditionError
from muse_jobs.occupations.matcher import Candidate
from muse_server.cluster.batcher import Batcher
from muse_server.cluster.workers import Workers
from muse_server.gateway.release_manager import ReleaseManager

Matched = tuple[Candidate | None, list[Candidate]]
"""The occupation that is accepted for a title, if any, and its candidates."""


class TitleBatcher:
    def __init__(self, releases: ReleaseManager) -> None:
        self._releases = releases
        # Titles have their own thread, so that a large batch delays no recommendation.
        work = partial(Workers("the model").run, self._match)
        self._batcher = Batcher(work, max_batch=8, max_waiting=256)

    def match(self, titles: Sequence[str], candidate_count: int) -> asyncio.Future[list[Matched]]:
        return self._batcher.submit((titles, candidate_count))

    def _match(self, requests: list[tuple[Sequence[str], int]]) -> list[list[Matched]]:
        matcher = self._releases.current.encoder.occupation_coder.matcher
        if matcher is None:
            raise FailedPreconditionError("the model has no taxonomy; train it with --taxonomy")
        titles = [title for own, _ in requests for title in own]
        found = iter(matcher.candidates(titles, max(1, *(count for _, count in requests))))
        return [
            [(matcher.accepted(each), each[:count]) for each in islice(found, len(own))]
            for own, count in requests
        ]
