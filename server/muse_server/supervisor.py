"""Child processes that are started again when they die."""

import logging
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import NoReturn

Process = subprocess.Popen[str]

_STEADY_SECONDS = 30.0
_LONGEST_PAUSE_SECONDS = 10.0
_log = logging.getLogger(__name__)


class Supervised(ExitStack):
    def __init__(self, name: str, first: AbstractContextManager[Process]) -> None:
        super().__init__()
        self.name, self.process = name, self.enter_context(first)
        self.restart: Callable[[], AbstractContextManager[Process]]
        """Set once the first has said which port to take again."""
        self._started_at, self._pause = time.monotonic(), 0.0
        self._due: float | None = None

    def tend(self) -> None:
        now = time.monotonic()
        if self._due is None and self.process.poll() is not None:
            _log.warning("%s ended with code %s; restarting it", self.name, self.process.returncode)
            steady = now - self._started_at > _STEADY_SECONDS
            self._pause = 0 if steady else min(2 * self._pause + 0.25, _LONGEST_PAUSE_SECONDS)
            self._due = now + self._pause
        if self._due is not None and now >= self._due:
            self.close()
            self.process = self.enter_context(self.restart())
            self._started_at, self._due = now, None


def supervise(children: Sequence[Supervised]) -> NoReturn:
    while True:
        for each in children:
            each.tend()
        time.sleep(0.1)
