"""What the report makes of simulated events."""

import json
import re

import numpy as np
import polars as pl
import pytest

from muse_jobs import InvalidInputError
from muse_jobs.ab_tests.definition import Experiment
from muse_training.evaluation.ab_tests.outcomes import read_events
from muse_training.evaluation.ab_tests.report import build_report
from muse_training.evaluation.ab_tests.results import analyse
from muse_training.evaluation.metrics import holm
from tests.support import muse

HOSTILE = "<script>alert(1)</script>$x^{$[/]"
RATINGS = ("rated_overall", "rated_fit", "rated_chance")


def experiment(name="spring", arms=("a", "b")):
    return Experiment(name=name, arms={arm: {"ranker": "muse0"} for arm in arms})


def arm_events(rng, arm, seekers, click_rate=0.1, rating=5.0):
    """Ten ads each, and a third rate the top two. Seekers differ far more than their ads do."""
    owners, ads = np.divmod(np.arange(seekers * 10), 10)
    keenness = rng.beta(2 * click_rate, 2 * (1 - click_rate), seekers)[owners]
    mood = rng.uniform(-2, 2, seekers)[owners]
    clicked = rng.random(len(ads)) < keenness
    chosen = {"shown": ads >= 0, "clicked": clicked}
    chosen["applied"] = clicked & (rng.random(len(ads)) < 0.2)
    chosen |= dict.fromkeys(RATINGS, (ads < 2) & (owners % 3 == 0))
    pairs = pl.DataFrame({"seeker_id": owners, "ad_id": ads}).cast(pl.String)
    pairs = pairs.with_columns(seeker_id=arm + pl.col("seeker_id"), arm=pl.lit(arm))
    return pl.concat(
        pairs.with_columns(
            kind=pl.lit(kind),
            rating=rating + mood + rng.uniform(-1, 1, len(ads))
            if kind in RATINGS
            else pl.lit(None, pl.Float64),
        ).filter(rows)
        for kind, rows in chosen.items()
    )


def simulated_events(seed, seekers=600, others=None, **planted):
    rng = np.random.default_rng(seed)
    arms = arm_events(rng, "a", seekers), arm_events(rng, "b", others or seekers, **planted)
    return pl.concat(arms).with_columns(experiment=pl.lit("spring"))


def found(results):
    return {measure for measure, _, each in results.comparisons() if each.significant}


def test_identical_arms_seldom_differ_and_the_intervals_cover_the_truth():
    runs = [analyse(experiment(), simulated_events(seed)) for seed in range(100)]
    assert sum(bool(found(results)) for results in runs) <= 8
    for measure, truth in (("click_rate", 0.1), ("rated_fit", 5)):
        arms = [results.measures[measure]["b"] for results in runs]
        assert 90 <= sum(arm.mean.low <= truth <= arm.mean.high for arm in arms) < 100
        assert 90 <= sum(arm.difference.low <= 0 <= arm.difference.high for arm in arms) < 100


@pytest.mark.parametrize(
    ("planted", "measure", "gap", "untouched"),
    [
        ({"click_rate": 0.13}, "click_rate", 0.03, RATINGS),
        ({"rating": 4.6}, "rated_overall", -0.4, ("click_rate", "any_click")),
    ],
)
def test_a_planted_difference_is_found_where_it_lies(planted, measure, gap, untouched):
    results = analyse(experiment(), simulated_events(0, 3_000, **planted))
    difference = results.measures[measure]["b"].difference
    assert difference.significant and difference.low < gap < difference.high
    assert f"b is {'above' if gap > 0 else 'below'} a" in results.findings[0]
    assert not found(results) & set(untouched)


def test_a_seeker_counts_once_however_much_they_click():
    events = simulated_events(0, 99)
    ads = pl.DataFrame({"ad_id": pl.int_range(5_000, eager=True).cast(pl.String)})
    robot = ads.join(pl.DataFrame({"kind": ["shown", "clicked", "clicked"]}), how="cross")
    robot = robot.with_columns(seeker_id=pl.lit("robot"), arm=pl.lit("b"))
    before, after = (
        analyse(experiment(), each).measures["click_rate"]["b"].mean.value
        for each in (events, pl.concat([events, robot], how="diagonal"))
    )
    assert after == pytest.approx((99 * before + 1) / 100)


def test_too_little_data_is_never_called_no_difference_and_no_clicks_is_not_certainty(tmp_path):
    for events in (
        simulated_events(0, 20),
        simulated_events(0, 300).filter(arm="b"),
        simulated_events(0, 2),
    ):
        results = analyse(experiment(), events)
        assert results.findings[0].startswith("Too little data")
        build_report(results).save(tmp_path / "report.html")
    assert results.split.p_value is None
    silent = analyse(experiment(), simulated_events(0, 50).filter(kind="shown")).measures[
        "any_click"
    ]["b"]
    assert silent.mean.value == 0 and silent.mean.high > 0.03 and silent.difference.p_value == 1


def test_seekers_in_two_arms_and_clicks_on_unshown_ads_are_left_out_with_a_warning():
    events = simulated_events(0, 100)
    stray = pl.DataFrame(
        [("a0", "x", "b", "shown"), ("a1", "x", "a", "clicked")], events.columns[:4], orient="row"
    )
    results = analyse(experiment(), pl.concat([events, stray], how="diagonal"))
    assert results.measures == analyse(experiment(), events.remove(seeker_id="a0")).measures
    assert ["no SHOWN" in results.warnings[0], "several arms" in results.warnings[1]] == [True] * 2


def test_the_split_is_held_to_the_weights_and_a_mismatch_fails_the_command(tmp_path):
    events, weights = simulated_events(0, 900, 700), {"a": 9, "b": 7}
    arms = {arm: {"ranker": "muse0", "weight": weight} for arm, weight in weights.items()}
    assert analyse(Experiment(name="spring", arms=arms), events).split.p_value == 1
    events.write_csv(tmp_path / "events.csv")
    definition = 'name = "spring"\narms.a.ranker = "muse0"\narms.b.ranker = "muse0"'
    (tmp_path / "spring.toml").write_text(definition)
    failed = muse("experiment", "report", "spring.toml", "events.csv", "--out", ".", cwd=tmp_path)
    assert (failed.returncode, "The split is not as defined" in failed.stdout) == (3, True)
    assert json.loads((tmp_path / "report.json").read_text())["split"]["mismatch"]


def test_holms_adjustment():
    assert holm([0.04, 0.01, 0.7, 0.03, 0.6]) == pytest.approx([0.12, 0.05, 1, 0.12, 1])


def test_the_page_stands_alone_and_keeps_names_as_text(tmp_path):
    events = simulated_events(0, click_rate=0.3).with_columns(pl.col("arm").replace("b", HOSTILE))
    results = analyse(experiment(HOSTILE, ("a", HOSTILE)), events)
    report = build_report(results)
    report.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page and "Click rate: &lt;script&gt;alert(1)" in page
    assert page.count("<svg") == 1 and not re.findall(r'(?:src|href)="[^#]', page)
    clicks = json.loads((tmp_path / "report.json").read_text())["measures"]["click_rate"]
    assert "{value:.1%} ({low:.1%} to {high:.1%})".format(**clicks[HOSTILE]["mean"]) in page
    assert f"{HOSTILE} is above a" in report.summary


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda events: events.drop("experiment", "arm", "rating"), "their answer's request_id"),
        (lambda events: events.with_columns(experiment=pl.lit("old")), "'spring'; it has 'old'"),
        (lambda events: events.with_columns(arm=pl.lit("c")), "arm must be 'a' or 'b'"),
        (lambda events: events.drop("rating"), "rating is empty"),
        (lambda events: events.with_columns(pl.col("rating") + 10), "from 0 to 10"),
    ],
)
def test_events_that_do_not_fit_the_experiment_are_refused(tmp_path, change, message):
    change(simulated_events(0, 5)).write_parquet(tmp_path / "events.parquet")
    with pytest.raises(InvalidInputError, match=message):
        read_events(tmp_path / "events.parquet", experiment())
