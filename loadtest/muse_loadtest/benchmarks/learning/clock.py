"""A calendar for child processes, so that weeks can pass in minutes.

The product has no setting for the time. Backdating events would not do, since ads would not close,
and every write would seem to come after the events that it led to.
"""

import os
import time
from pathlib import Path

from muse_jobs.io.files import written_aside

_SHIM = Path(__file__).with_name("shim")
_DAY_SECONDS = 86_400


class Clock:
    def __init__(self, file: Path) -> None:
        self._file = file.absolute()
        self.set_ahead(0)

    @property
    def environment(self) -> dict[str, str]:
        """A Python process that starts with these variables follows this clock."""
        path = os.pathsep.join(filter(None, [str(_SHIM), os.environ.get("PYTHONPATH")]))
        return {"TZ": "UTC", "CLOCK_AHEAD": str(self._file), "PYTHONPATH": path}

    def set_ahead(self, seconds: int) -> None:
        self._ahead = seconds
        with written_aside(self._file) as draft:
            draft.write_text(str(seconds))

    def begin(self, day: int) -> None:
        """Moves to the start of a day, counted from 1970. Time runs on from there."""
        self.set_ahead(day * _DAY_SECONDS - int(time.time()))

    def now_ns(self) -> int:
        return time.time_ns() + self._ahead * 10**9
