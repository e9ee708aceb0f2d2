"""The parts of `muse benchmark learning` that need no server. The whole takes minutes."""

import sys
from datetime import date

import pytest

from muse_jobs import Event, Match, MuseError, RecommendResponse
from muse_jobs.cli.processes import child
from muse_jobs.schema.columns import day_from_number, day_number
from muse_loadtest.benchmarks.learning.clock import Clock
from muse_loadtest.benchmarks.learning.results import Retraining, Week, plot
from muse_loadtest.benchmarks.learning.world import Size, World


@pytest.fixture
def world():
    return World(Size(seekers=600, ads=400, weeks=2, drift=0.1, seed=0))


def answers(lists):
    return [
        RecommendResponse(request_id=f"r{number}", matches=[Match(ad_id=each) for each in own])
        for number, own in enumerate(lists)
    ]


def pairs(events, *kinds):
    return {(each.seeker_id, each.ad_id) for each in events if each.kind in kinds}


def test_the_writes_keep_a_catalogue_in_step_with_the_market(world):
    closes = {ad_id: str(last) for ad_id, last in world.first_ads["ad_id", "closes"].rows()}
    registered, hired, deleted = {each.seeker_id for each in world.arrivals()}, set(), set()
    for _ in range(14):
        who, today = world.visitors(), str(day_from_number(world.day))
        open_ads = {ad_id for ad_id, last in closes.items() if last >= today} - deleted
        wanted = world.wanted(who)
        assert len(open_ads) == 400 and set().union(*wanted) <= open_ads
        events = world.react(who, answers(map(sorted, wanted)), 0).events
        assert {each.seeker_id for each in events} <= registered - {each for each, _ in hired}
        hired |= pairs(events, Event.HIRED)
        morning = world.next_day()
        registered |= {each.seeker_id for each in morning.seekers}
        closes |= {ad.ad_id: ad.closes for ad in morning.ads}
        deleted |= {*morning.deleted_ads}
    assert deleted == {ad_id for _, ad_id in hired} != set()
    assert len(registered) == 600
    assert not registered & {world.profiles[each].seeker_id for each in world.strangers}


def test_what_seekers_want_changes_only_by_the_ads_that_they_rule_out(world):
    who = world.panel()
    before = world.wanted(who)
    events = world.react(who, answers(map(sorted, before)), 0).events
    assert [each.position for each in events if each.kind == Event.SHOWN] == [*range(1, 11)] * len(
        who
    )
    ruled_out = pairs(events, Event.APPLIED, Event.DISMISSED)
    lost = {
        (f"s{seeker}", ad_id)
        for seeker, old, new in zip(who, before, world.wanted(who), strict=True)
        for ad_id in old - new
    }
    assert lost == ruled_out != set()


def test_an_answer_with_a_closed_ad_ends_the_run(world):
    with pytest.raises(MuseError, match="after it had closed"):
        world.react(world.panel()[:1], answers([["gone"]]), 0)


def test_a_child_process_follows_the_clock(tmp_path):
    clock = Clock(tmp_path / "clock")
    clock.begin(day_number(date(2100, 3, 1)))
    command = [sys.executable, "-c", "from datetime import date; print(date.today())"]
    with child(command, environment=clock.environment) as process:
        assert process.stdout.read() == "2100-03-01\n"


def test_the_plot_takes_a_model_that_starts_late(tmp_path):
    first, later = {"retrained": 0.3, "first_day": 0.3}, {"retrained": 0.4, "first_learned": 0.4}
    weeks = [
        Week(0, {}, None, first, first),
        Week(1, {}, Retraining("too little new data", 1), first, first),
        Week(2, {}, Retraining("released", 1), first | later, first | later),
    ]
    plot(weeks, tmp_path / "learning.png")
    assert (tmp_path / "learning.png").read_bytes().startswith(b"\x89PNG")
