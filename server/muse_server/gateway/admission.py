"""How many recommendations a gateway works on at once.

A burst is queued, and so are callers who wait for one answer before they ask again. A queue that
stands is overload: every answer would be late, so some are refused to keep the rest timely.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from muse_jobs.errors import OverloadedError

_WINDOW_SECONDS = 0.25
_LONG_QUEUE = 64
_STANDING = 5
"""A queue stands when even the quickest answer of a window took this many times the target."""
_AIM = 0.55
"""The mean latency, as a share of the target, at which nearly all answers meet it."""
_FEWEST = 8
_CALM_SHARE, _CALM_SECONDS = 0.05, 1.0
"""Overload is over once, for this long, no window has refused more than this share."""


class Admission:
    _quickest: float

    def __init__(
        self, most: int, target_seconds: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._most, self._target, self._clock = most, target_seconds, clock
        self._limit, self._inside, self._calm_seconds = most, 0, math.inf
        self._open_window(clock())

    def require_room(self) -> None:
        """Call it before reading a request, so that a refusal costs little."""
        if (now := self._clock()) - self._opened >= _WINDOW_SECONDS:
            self._limit = self._next_limit(now - self._opened)
            self._open_window(now)
        if self._inside >= self._limit:
            self._refused += 1
            raise OverloadedError("too many requests are waiting; try again later")

    @contextmanager
    def place(self) -> Iterator[None]:
        self.require_room()
        self._inside, started = self._inside + 1, self._clock()
        try:
            yield
            self._answered += 1
            self._quickest = min(self._quickest, self._clock() - started)
        finally:
            self._inside -= 1

    def _open_window(self, now: float) -> None:
        self._opened, self._answered, self._refused = now, 0, 0
        self._quickest = math.inf

    def _next_limit(self, seconds: float) -> int:
        if not self._answered:  # A stall says nothing of how fast answers come.
            return self._limit
        stands = self._inside > _LONG_QUEUE and self._quickest > _STANDING * self._target
        goes_on = self._limit < self._most and self._refused > _CALM_SHARE * self._answered
        self._calm_seconds = 0 if stands or goes_on else self._calm_seconds + seconds
        if self._calm_seconds >= _CALM_SECONDS:
            return self._most
        # Little's law: this many inside, at the present pace, each wait as long as we aim for.
        fitting = round(self._answered / seconds * _AIM * self._target)
        return min(max(fitting, _FEWEST), self._most)
