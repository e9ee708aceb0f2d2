"""How many recommendations a gateway works on at once.

A short burst is queued. A queue that persists means overload. Every answer would then be late, so
some requests are refused to keep the others on time.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from muse_jobs.errors import DeadlineExceededError, OverloadedError

_WINDOW_SECONDS = 0.25
_LONG_QUEUE = 64
_LATE = 5
"""A request is late once it has taken this many times the target, or its caller has given up."""
_AIM = 0.55
"""The mean latency, as a share of the target, at which nearly all answers meet it."""
_LOWEST_LIMIT = 8
_CALM_SECONDS = 1.0


@dataclass
class _Window:
    opened: float
    refused: int = 0
    ended: int = 0
    answered: int = 0
    late: int = 0
    waited: float = 0
    """Seconds, summed over the requests that ended."""


class Admission:
    def __init__(
        self, max_requests: int, target_seconds: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._max_requests, self._target, self._clock = max_requests, target_seconds, clock
        self._limit, self._in_flight, self._calm_seconds = max_requests, 0, math.inf
        self._window = _Window(clock())

    def require_room(self) -> None:
        """Call it before reading a request, so that a refusal costs little."""
        if (now := self._clock()) - self._window.opened >= _WINDOW_SECONDS:
            self._review(self._window, now - self._window.opened)
            self._window = _Window(now)
        if self._in_flight >= self._limit:
            self._window.refused += 1
            raise OverloadedError("too many requests are waiting; try again later")

    @contextmanager
    def place(self) -> Iterator[None]:
        self.require_room()
        self._in_flight, started, given_up = self._in_flight + 1, self._clock(), False
        try:
            yield
            self._window.answered += 1
        except (DeadlineExceededError, asyncio.CancelledError):
            given_up = True
            raise
        finally:
            window, waited = self._window, self._clock() - started
            self._in_flight -= 1
            window.ended += 1
            window.waited += waited
            window.late += given_up or waited > _LATE * self._target

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Frees a request's place while it waits in a slower queue, which has its own bound."""
        self._in_flight -= 1
        try:
            yield
        finally:
            self._in_flight += 1

    def _review(self, window: _Window, seconds: float) -> None:
        is_overloaded = self._in_flight > _LONG_QUEUE and window.late > window.ended / 2
        # Refusing a burst is no sign of overload, unless the limit was half used on average.
        is_full = window.refused and window.waited / seconds > self._limit / 2
        if is_overloaded or (is_full and self._limit < self._max_requests):
            # By Little's law, this many in flight give the latency that we aim for.
            fitting = round(window.answered / seconds * _AIM * self._target)
            self._limit = min(max(fitting, _LOWEST_LIMIT), self._max_requests)
            self._calm_seconds = 0
        else:
            self._calm_seconds += seconds
            if self._calm_seconds >= _CALM_SECONDS:
                self._limit = self._max_requests
