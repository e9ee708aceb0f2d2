"""A simulated server, on a simulated clock, that answers 400 requests a second in turn."""

import heapq
from collections import deque
from contextlib import ExitStack

import numpy as np
import pytest

from muse_jobs import OverloadedError
from muse_server.gateway.admission import Admission

CAPACITY, TARGET = 400, 0.1


def waits_of(arrivals, *, again_until=0):
    """Each arrival's time and wait, which is infinite if refused. The answered may ask again."""
    now, free_at, inside, outcomes = 0, 0, deque(), []
    admission, arrivals = Admission(1_024, TARGET, lambda: now), sorted(arrivals)
    while arrivals or inside:
        if inside and (not arrivals or inside[0][0] <= arrivals[0]):
            now, place = inside.popleft()
            place.close()
            if now < again_until:
                heapq.heappush(arrivals, now)
            continue
        now, place = heapq.heappop(arrivals), ExitStack()
        try:
            place.enter_context(admission.place())
            inside.append((free_at := max(free_at, now) + 1 / CAPACITY, place))
            outcomes.append((now, free_at - now))
        except OverloadedError:
            outcomes.append((now, np.inf))
    return np.array(outcomes).T


def poisson(rate, start, end):
    return np.random.default_rng(0).uniform(start, end, round(rate * (end - start))).tolist()


@pytest.mark.parametrize("times", [1.3, 2, 10])
def test_under_overload_timely_answers_flow_and_afterwards_all_are_timely(times):
    due, waits = waits_of(poisson(times * CAPACITY, 0, 10) + poisson(CAPACITY / 2, 10, 15))
    settled = (due > 5) & (due < 10)
    assert (waits[settled] <= TARGET).sum() / 5 > 0.9 * CAPACITY
    assert waits[due > 10.5].max() <= TARGET


@pytest.mark.parametrize(
    ("arrivals", "again_until"),
    [([0.0] * 1_000, 0), ([0.0] * 150, 10), (poisson(0.9 * CAPACITY, 0, 30), 0)],
    ids=["a burst", "callers who wait", "nearly full"],
)
def test_what_is_not_overload_is_not_refused(arrivals, again_until):
    _, waits = waits_of(arrivals, again_until=again_until)
    assert len(waits) >= len(arrivals)
    assert np.isfinite(waits).all()
