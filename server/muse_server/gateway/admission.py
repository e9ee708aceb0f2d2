"""How many recommendations a gateway works on at once.

A short burst is queued. A queue that keeps growing, or stays long, means overload. Every answer
would then be late, so some requests are refused to keep the others on time.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from muse_jobs.errors import DeadlineExceededError, OverloadedError
from muse_server.cluster.batcher import REFUSAL

_WINDOW_SECONDS = 0.1
_LONG_QUEUE = 64
_WINDOWS_OF_GROWTH = 6
"""A burst has arrived by then, and callers who wait for their answers have all called."""
_LATE = 5
"""A request is late once it has taken this many times the target, or its caller has given up."""
_AIM = 0.55
"""The mean latency, as a share of the target, at which nearly all answers meet it."""
_LOWEST_LIMIT = 8
_CALM_SECONDS = 1.0


@dataclass
class _Window:
    opened: float
    in_flight: int
    """When it opened."""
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
        self._limit, self.in_flight, self._calm_seconds = max_requests, 0, math.inf
        self._window, self.arrivals = _Window(clock(), 0), 0
        self._growing: list[int] = []
        """The requests in flight after each of the latest windows, while their number has risen."""

    @property
    def is_refusing(self) -> bool:
        """Whether it is full, or has seen an overload lately."""
        return self.in_flight >= self._limit or self._limit < self._max_requests

    def has_room(self) -> bool:
        """Ask before reading a request, so that a refusal costs little."""
        if (now := self._clock()) - self._window.opened >= _WINDOW_SECONDS:
            self._review(self._window, now - self._window.opened)
            self._window = _Window(now, self.in_flight)
        self.arrivals += 1
        self._window.refused += (is_full := self.in_flight >= self._limit)
        return not is_full

    def is_too_late(self, queued_at: float) -> bool:
        """Under overload, a request that has missed the target would only make others miss it."""
        return self.in_flight > self._limit and self._clock() - queued_at > self._target

    @contextmanager
    def place(self) -> Iterator[None]:
        if not self.has_room():
            raise OverloadedError(REFUSAL)
        self.in_flight, started, given_up = self.in_flight + 1, self._clock(), False
        try:
            yield
            self._window.answered += 1
        except (DeadlineExceededError, asyncio.CancelledError):
            given_up = True
            raise
        finally:
            window, waited = self._window, self._clock() - started
            self.in_flight -= 1
            window.ended += 1
            window.waited += waited
            window.late += given_up or waited > _LATE * self._target

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Frees a request's place while it waits in a slower queue, which has its own bound."""
        self.in_flight -= 1
        try:
            yield
        finally:
            self.in_flight += 1

    def _review(self, window: _Window, seconds: float) -> None:
        self._growing = (
            [*self._growing, self.in_flight] if self.in_flight > window.in_flight else []
        )
        is_overloaded = (self.in_flight > _LONG_QUEUE and window.late > window.ended / 2) or (
            len(self._growing) >= _WINDOWS_OF_GROWTH
            and self.in_flight - self._growing[0] > _LONG_QUEUE
            and window.waited > window.ended * self._target
        )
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
