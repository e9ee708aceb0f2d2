"""Child processes that are started again when they die or freeze."""

import logging
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import NoReturn

Process = subprocess.Popen[str]

_STEADY_SECONDS = 30.0
_LONGEST_PAUSE_SECONDS = 10.0
_CHECK_SECONDS = 1.0
_CHECKS_TO_FREEZE = 15
_CHECKS_TO_START = 120
_log = logging.getLogger(__name__)


class Supervised(ExitStack):
    def __init__(
        self, name: str, first: AbstractContextManager[Process], responds: Callable[[], bool]
    ) -> None:
        super().__init__()
        self.name, self.process = name, self.enter_context(first)
        self.restart: Callable[[], AbstractContextManager[Process]]
        """Set once the first has said which port to take again."""
        self._started_at = self._checked_at = time.monotonic()
        self._pause, self._responds = 0.0, responds
        self._due: float | None = None
        self._allowed_misses = self._misses_left = _CHECKS_TO_FREEZE
        """Checks are counted, not seconds, so that a machine which was paused loses no child."""

    def tend(self) -> None:
        now = time.monotonic()
        if self._due is None and now - self._checked_at >= _CHECK_SECONDS:
            self._checked_at = now
            self._kill_if_frozen()
        if self._due is None and self.process.poll() is not None:
            _log.warning("%s ended with code %s; restarting it", self.name, self.process.returncode)
            steady = now - self._started_at > _STEADY_SECONDS
            self._pause = 0 if steady else min(2 * self._pause + 0.25, _LONGEST_PAUSE_SECONDS)
            self._due = now + self._pause
        if self._due is not None and now >= self._due:
            self.close()
            self._responds()  # The last heartbeat of the old process is not the new one's.
            self.process = self.enter_context(self.restart())
            self._started_at, self._due = now, None
            self._misses_left = max(self._allowed_misses, _CHECKS_TO_START)

    def _kill_if_frozen(self) -> None:
        self._misses_left = self._allowed_misses if self._responds() else self._misses_left - 1
        if self._misses_left == 0:
            _log.warning("%s is frozen; killing it", self.name)
            self.process.kill()
            # It may only have been slow, as in loading a huge graph, and must get there in the end.
            self._allowed_misses = min(2 * self._allowed_misses, _CHECKS_TO_START)


def supervise(children: Sequence[Supervised]) -> NoReturn:
    while True:
        for each in children:
            each.tend()
        time.sleep(0.1)
