"""Simulated shard servers, on a simulated clock. Each answers 400 requests a second, in turn."""

import heapq
import itertools
from collections import defaultdict
from contextlib import suppress

import numpy as np
import pytest

from muse_jobs import DeadlineExceededError, OverloadedError
from muse_server.gateway.admission import Admission

CAPACITY, TARGET = 400, 0.1


def waits_of(*servers, deadline=10, again_until=0):
    """From each server's arrivals: when each came, and its wait, which is infinite if refused."""
    now, free_at, outcomes, order = 0, defaultdict(float), [], itertools.count()
    admission = Admission(1_024, TARGET, lambda: now)

    def caller(server):
        while True:
            due, wait = now, np.inf
            with suppress(OverloadedError, DeadlineExceededError), admission.place():
                if (done := max(free_at[server], now) + 1 / CAPACITY) > due + deadline:
                    yield due + deadline
                    raise DeadlineExceededError
                free_at[server] = done
                yield done
                wait = done - due
            outcomes.append((due, wait))
            if now >= again_until or wait == np.inf:
                return

    events = sorted((at, next(order), caller(n)) for n, own in enumerate(servers) for at in own)
    while events:
        now, _, steps = heapq.heappop(events)
        if (later := next(steps, None)) is not None:
            heapq.heappush(events, (later, next(order), steps))
    return np.array(outcomes).T


def poisson(rate, start, end):
    return np.random.default_rng(0).uniform(start, end, round(rate * (end - start))).tolist()


@pytest.mark.parametrize(
    ("times", "elsewhere", "deadline"), [(1.3, 0, 10), (10, 0, 10), (2, 0, 0.3), (2, 100, 10)]
)
def test_under_overload_timely_answers_flow_and_afterwards_all_are_timely(
    times, elsewhere, deadline
):
    rush = poisson(times * CAPACITY, 0, 10) + poisson(CAPACITY / 2, 10, 15)
    due, waits = waits_of(rush, poisson(elsewhere, 0, 15), deadline=deadline)
    assert (waits[(due > 5) & (due < 10)] <= TARGET).sum() / 5 > 0.9 * CAPACITY
    assert waits[due > 10.5].max() <= TARGET


@pytest.mark.parametrize("deadline", [0.25, 10])
def test_an_overload_is_refused_within_its_first_second(deadline):
    due, waits = waits_of(poisson(2 * CAPACITY, 0, 12), deadline=deadline)
    assert np.isinf(waits[(due > 0.8) & (due < 1)]).mean() > 0.3
    assert (np.isfinite(waits) & (waits > TARGET)).mean() < 0.1
    assert (waits <= TARGET).sum() / 12 > 0.8 * CAPACITY


@pytest.mark.parametrize("steady", [0, 100])
def test_batches_are_queued_again_once_an_overload_is_over(steady):
    batches = [float(second) for second in range(6, 20) for _ in range(100)]
    due, waits = waits_of(poisson(2 * CAPACITY, 0, 5) + poisson(steady, 5, 20) + batches)
    assert np.isinf(waits[due < 5]).any()
    assert np.isfinite(waits[due >= 7]).all()


@pytest.mark.parametrize(
    ("arrivals", "again_until"),
    [
        ([1.0] * 180 + poisson(20, 0, 5), 0),
        ([0.0] * 150, 10),
        (poisson(1_000, 0, 0.3), 0),
        (poisson(0.9 * CAPACITY, 0, 30), 0),
    ],
    ids=["a short burst", "150 callers who wait", "a burst that is slow to arrive", "nearly full"],
)
def test_what_is_not_overload_is_not_refused(arrivals, again_until):
    _, waits = waits_of(arrivals, again_until=again_until)
    assert len(waits) >= len(arrivals)
    assert np.isfinite(waits).all()


def test_a_request_that_waits_aside_leaves_its_place_to_another():
    admission = Admission(1, TARGET)
    with admission.place():
        with admission.aside():
            assert admission.has_room()
        assert not admission.has_room()
