"""An answer's arm travels in its request id.

So any gateway can tell an event's arm however late it comes, and recommending writes nothing.
"""

import re
from typing import NamedTuple, Self

from muse_jobs.ab_tests.definition import SEPARATOR

_NAME = f"([^{SEPARATOR}]+)"
_STAMPED = re.compile(SEPARATOR.join((r"[0-9a-f]{32}(?:-\d+)?", _NAME, _NAME)))


class Assignment(NamedTuple):
    experiment: str
    arm: str

    def stamp(self, request_id: str) -> str:
        return SEPARATOR.join((request_id, *self))

    @classmethod
    def of(cls, request_id: str) -> Self | None:
        found = _STAMPED.fullmatch(request_id)
        return cls(*found.groups()) if found else None
