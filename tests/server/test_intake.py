"""Calls wait inside gRPC, on a simulated clock. Handing each one over takes a millisecond."""

import asyncio
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from muse_jobs import OverloadedError
from muse_server.gateway import intake
from muse_server.gateway.admission import Admission


@pytest.fixture
def handed_over(monkeypatch):
    """How many of the waiting calls reach admission before the next batch starts."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(intake, "time", clock)

    async def count(waiting, admission):
        gathering, calls = asyncio.create_task(intake.let_calls_in(admission)), 0
        with ExitStack() as places:
            while not gathering.done():
                await asyncio.sleep(0)
                clock.now += 0.001
                if calls < waiting:
                    calls += 1
                    with suppress(OverloadedError):
                        places.enter_context(admission.place())
        return calls

    return lambda waiting, admission: asyncio.run(count(waiting, admission))


def test_a_backlog_of_several_batches_comes_in_whole_where_admission_can_see_it(handed_over):
    assert handed_over(200, Admission(1_024, 0.1, lambda: 0)) == 200


def test_a_flood_holds_up_a_batch_only_briefly_once_calls_are_refused(handed_over):
    assert handed_over(10_000, Admission(1_024, 0.1, lambda: 0)) < 300
    with (full := Admission(1, 0.1, lambda: 0)).place():
        assert handed_over(10_000, full) < 60
