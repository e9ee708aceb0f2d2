"""What a load test reports of a gateway that stalls, refuses and fails."""

import itertools
import threading
import time

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from muse_jobs import RecommendResponse
from muse_loadtest.load.gateway import Gateway
from muse_loadtest.load.options import Mix, Pace, Sending, Target
from muse_loadtest.load.results import Effort, Figures, Stretch, highest_rate
from muse_loadtest.load.run import run_test
from muse_loadtest.load.schedule import Step, search
from muse_loadtest.load.tally import Record, Tally
from tests.loadtest.scripted import scripted, write_seekers


@pytest.fixture
def measure(tmp_path):
    def run(answer, pace, p99_ms=60_000, **sending):
        settings = Mix(), Sending(timeout=60, **sending), Target(p99_ms)
        with scripted(answer) as address:
            return run_test(Gateway(address), write_seekers(tmp_path), pace, *settings)

    return run


def stalling(seconds, at):
    awake, turns = threading.Lock(), itertools.count()

    def answer(request, number, context):
        with awake:
            time.sleep(seconds * (next(turns) == at))

    return answer


def stretch(rate, outcomes):
    record = Record()
    for outcome, seconds in outcomes:
        record.reads.record(outcome, seconds, limit=0.1)
    return Stretch.of(0, Step(rate, 1), record, Target())


def test_the_p99_includes_a_stall_and_every_call_that_it_held_up(measure):
    results = measure(stalling(2, at=20), Pace(rate=100, duration=3, warm_up=0), p99_ms=500)
    (step,) = results.steps
    # A generator that waited for each answer would have one slow call in over a hundred.
    assert step.reads.latency_ms["p99"] > 1_800
    assert step.reads.latency_ms["p75"] > 900
    assert [70 < second.reads.sent < 130 for second in step.timeline] == [True] * 3
    assert step.timeline[0].reads.in_time <= 20
    assert (step.holds, results.highest_rate) == (False, None)


def test_steps_do_not_wait_for_each_other_so_a_backlog_is_charged_to_the_next(measure):
    results = measure(stalling(3, at=0), Pace(steps="100x1,20x1.5", warm_up=0), p99_ms=400)
    after = results.steps[1]
    assert [(each.start, each.seconds) for each in after.timeline] == [(1, 1), (2, 0.5)]
    assert after.reads.late == after.reads.sent > 0
    assert after.reads.sent == sum(each.reads.sent for each in after.timeline)


def test_codes_and_partial_answers_are_counted_apart_over_processes_and_connections(measure):
    asked, codes = [], {0: grpc.StatusCode.UNAVAILABLE, 1: grpc.StatusCode.RESOURCE_EXHAUSTED}

    def in_turn(request, number, context):
        asked.append((request.seeker.seeker_id, context.peer()))
        if number % 5 in codes:
            context.abort(codes[number % 5], "scripted")
        return RecommendResponse(unavailable_regions=["north"] * (number % 5 == 2))

    (step,) = measure(in_turn, Pace(duration=1.5, warm_up=0), processes=2, connections=2).steps
    reads, turns = step.reads, [len(asked[turn::5]) for turn in range(5)]
    assert reads.codes == {"UNAVAILABLE": turns[0], "RESOURCE_EXHAUSTED": turns[1]}
    assert [reads.errors, reads.refused, reads.partial] == turns[:3]
    assert (reads.in_time, reads.sent) == (turns[3] + turns[4], len(asked))
    assert 110 < reads.sent < 190
    assert [len(set(column)) for column in zip(*asked, strict=True)] == [len(asked), 4]


def test_the_warm_up_is_sent_and_not_counted(measure):
    def cold_at_first(request, number, context):
        numbers.append(number)
        if number < 20:
            context.abort(grpc.StatusCode.UNAVAILABLE, "cold")

    numbers = []
    (step,) = measure(cold_at_first, Pace(duration=0.5, warm_up=1)).steps
    assert step.holds
    assert len(numbers) > step.reads.sent + 70


def test_a_search_that_finds_no_rate_halves_four_times_and_fails(measure):
    def refuse(request, number, context):
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "full")

    results = measure(refuse, Pace(rate=160, duration=0.2, warm_up=0, find_max=True))
    assert [step.rate for step in results.steps] == [160, 80, 40, 20, 10]
    assert not results.passed


def test_a_burst_beyond_the_generator_is_still_sent_whole_and_warned_of(measure):
    results = measure(lambda *_: None, Pace(rate=20_000, duration=0.1, warm_up=0), p99_ms=10)
    assert 1_800 < results.steps[0].reads.sent < 2_200
    (warning,) = results.warnings
    assert warning.startswith("the generator was a limit at 20000 a second")


@given(start=st.floats(1, 1e4), capacity=st.floats(0.01, 1e5))
def test_the_search_ends_within_five_percent_of_the_capacity(start, capacity):
    tried = []
    search(start, lambda rate: tried.append(rate) or rate <= capacity)
    best = max((rate for rate in tried if rate <= capacity), default=None)
    assert len(tried) < 25
    assert best * 1.05 >= capacity if capacity >= start / 16 else best is None


@pytest.mark.parametrize(
    ("rates", "highest"), [((1, -2, 3), 1), ((4, -8, -2), 4), ((-8, 4, -6, 5), 5), ((-1, 2), None)]
)
def test_a_rate_above_an_earlier_miss_is_not_the_highest(rates, highest):
    """A negative rate is one that missed."""
    steps = [stretch(abs(rate), [("OK", 0.01 if rate > 0 else 1)]) for rate in rates]
    assert highest_rate(steps) == highest


@pytest.mark.parametrize("failure", ["PARTIAL", "RESOURCE_EXHAUSTED", "INTERNAL"])
def test_over_one_failure_in_a_thousand_misses_the_target(failure):
    runs = ([("OK", 0.01)] * 999 + [(failure, 0.01)] * count for count in (1, 2))
    assert [stretch(1, outcomes).holds for outcomes in runs] == [True, False]


@pytest.mark.parametrize(
    ("cpu", "late", "warned"), [(1, 0.002, False), (1.9, 0.002, True), (1, 0.05, True)]
)
def test_a_busy_or_late_generator_is_the_limit(cpu, late, warned):
    record = Record(cpu_seconds=cpu)
    record.lateness.record(late)
    assert Effort.of(record, 2, Target()).is_limit == warned


@pytest.mark.parametrize("slow", ["DEADLINE_EXCEEDED", "CANCELLED"])
def test_latency_keeps_slow_failures_and_leaves_out_quick_ones(slow):
    tally = Tally()
    for outcome, seconds in [("OK", 0.05), (slow, 5), *[("RESOURCE_EXHAUSTED", 0.001)] * 9]:
        tally.record(outcome, seconds, limit=0.1)
    latency = Figures.of(tally).latency_ms
    assert [latency["p50"], latency["max"]] == pytest.approx([50, 5_000], rel=0.01)
