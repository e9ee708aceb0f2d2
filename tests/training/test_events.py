from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from muse_jobs.features.history import CLICK_WEIGHT, MAX_PAST_ADS, Histories
from muse_jobs.index.encoder import PastAds
from muse_jobs.io.tables.dataset import Dataset, read_dataset
from muse_jobs.io.tables.events import interests, past_events
from muse_jobs.schema.columns import PastKind
from muse_training.batch.seekers import history_of, with_events
from muse_training.datasets.pairs import Grade, Pairs, histories_before
from muse_training.datasets.passed_over import passed_over
from muse_training.datasets.training_set import prepare_training_set
from muse_training.evaluation.queries import build_test_queries
from muse_training.models.muse import Muse
from muse_training.train.muse0_objective import FirstTierTask, HeldOutNdcg
from muse_training.train.reranker_objective import SecondTierTask
from muse_training.train.stages import fit
from tests.support import TODAY, quick_settings, simulate

DAY = date(2026, 1, 1)


def events_of(*rows):
    """Each row is one seeker's: the ad, the kind, the day, and any position and rating."""
    names = "ad_id", "kind", "date", "position", "rating"
    full = [
        (ad, kind, DAY + timedelta(day), *rest, None, None)[:5] for ad, kind, day, *rest in rows
    ]
    types = pl.String, pl.String, pl.Date, pl.Float64, pl.Float64
    frame = pl.DataFrame(full, dict(zip(names, types, strict=True)), orient="row")
    return frame.with_columns(seeker_id=pl.lit("s"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    scenario = {"seekers": 300, "ads": 600, "weeks": 8, "impressions": 400}
    return read_dataset(simulate(tmp_path_factory.mktemp("site"), **scenario))


def test_ratings_count_and_the_stronger_event_wins():
    events = events_of(
        ("liked", "rating", 0, None, 7),
        ("disliked", "click", 0),
        ("disliked", "rating", 1, None, 3),
        ("indifferent", "rating", 0, None, 5),
        ("dismissed", "click", 0),
        ("dismissed", "dismissal", 1),
        ("applied", "dismissal", 0),
        ("applied", "click", 1),
        ("applied", "application", 3),
        ("seen", "shown", 0, 1),
    )
    assert interests(events).select("ad_id", "date", "applied_on").rows() == [
        ("liked", DAY, None),
        ("applied", DAY + timedelta(1), DAY + timedelta(3)),
    ]


def test_the_ads_passed_over_are_those_of_the_day_with_their_relative_positions():
    events = events_of(
        ("chosen", "shown", 0, 4),
        ("chosen", "click", 0),
        ("above", "shown", 0, 2),
        ("below", "shown", 0, 8),
        ("dismissed", "shown", 0, 9),
        ("dismissed", "dismissal", 0),
        ("unplaced", "shown", 0),
        ("clicked later", "shown", 0, 1),
        ("clicked later", "click", 5),
        ("another day", "shown", 1, 1),
    )
    ads = events.select("ad_id").unique(maintain_order=True)
    first, second = passed_over(events, interests(events), ads).toarray()
    found = {ad_id: ratio for ad_id, ratio in zip(ads["ad_id"], first, strict=True) if ratio}
    assert found == {"above": 0.5, "below": 2, "dismissed": 0.25, "unplaced": 1}
    assert not second.any()


@given(
    st.lists(
        st.tuples(st.integers(0, 9), st.one_of(st.none(), st.integers(0, 3))),
        min_size=1,
        max_size=MAX_PAST_ADS,
    )
)
def test_a_pairs_history_is_the_one_that_serving_had_that_morning(clicks):
    rows = [(f"{ad:02}", "click", day) for ad, (day, _) in enumerate(clicks)]
    rows += [
        (f"{ad:02}", "application", day + wait)
        for ad, (day, wait) in enumerate(clicks)
        if wait is not None
    ]
    events = events_of(*rows)
    frame = interests(events)
    days, applied_on = (
        frame[name].to_physical().cast(float).to_numpy() for name in ("date", "applied_on")
    )
    ads, people = frame["ad_id"].cast(int).to_numpy(), np.zeros(len(frame), np.int64)
    pairs = Pairs(people, ads, days, frame["applied"].cast(int).to_numpy())
    histories = histories_before(pairs, people, applied_on, len(ads))
    for row, day in enumerate(frame["date"]):
        known = past_events(events.filter(pl.col("date") < day)).with_columns(owner=0)
        past = PastAds.of_events(known)
        own = np.array(past.ads.texts("ad_id"), np.int64)
        served = Histories.of_events(past.owners, own, past.days, past.kinds, (1, len(ads)))
        np.testing.assert_allclose(histories[[row]].weights.toarray(), served.weights.toarray())


def test_clicks_never_push_an_application_out_of_a_history():
    clicks = [(f"c{number}", "click", 1) for number in range(2 * MAX_PAST_ADS)]
    events = events_of(("applied", "application", 1), ("other", "dismissal", 1), *clicks)
    past = PastAds.of_events(past_events(events).with_columns(owner=0))
    rows = np.arange(past.ads.size)
    weights = Histories.of_events(past.owners, rows, past.days, past.kinds, (1, len(rows))).weights
    assert weights.nnz == 1 + MAX_PAST_ADS
    assert weights[0, 0] == pytest.approx(1 / (1 + CLICK_WEIGHT * MAX_PAST_ADS))


def test_in_a_history_file_a_clicked_ad_stays_eligible_and_a_dismissed_one_does_not(
    in_process, seekers, open_ads
):
    seeker = seekers[:1]
    (before,) = in_process.matches(seeker, top=1_000)
    clicked, dismissed, applied = (each.decode() for each in before.ad_ids[:3])
    events = events_of((clicked, "click", 0), (dismissed, "dismissal", 0), (applied, "hire", 0))
    history = Dataset(
        seeker, open_ads, events.with_columns(seeker_id=pl.lit(seeker["seeker_id"][0]))
    )
    past = PastAds.of_events(with_events(seeker, history_of(history, None))[1])
    (after,) = in_process.ad_ids(seeker, top=1_000, past=past)
    assert {clicked, dismissed, applied} & {*after} == {clicked}


def test_clicks_alone_train_both_tiers(small_data):
    dataset, settings = read_dataset(small_data), quick_settings()
    clicks = replace(dataset, interactions=dataset.interactions.with_columns(kind=pl.lit("click")))
    training_set = prepare_training_set(clicks, settings)
    trained = fit(training_set, settings)
    before, after = (
        HeldOutNdcg(training_set, training_set.folds.validation, "cpu")(muse.first_tier.eval())
        for muse in (Muse(training_set, settings), trained.muse)
    )
    assert after > before + 0.02
    assert (
        min(trained.validation["muse1"], trained.validation["muse2"]) > trained.validation["muse0"]
    )


def test_plentiful_clicks_weigh_no_more_than_the_applications(site):
    settings = quick_settings(first_tier={"half_life_days": 0})
    events = site.interactions
    few = events.filter((pl.col("kind") == "click") | (pl.int_range(pl.len()) % 3 == 0))
    training_set = prepare_training_set(replace(site, interactions=few), settings)
    rows, is_click = np.arange(len(training_set.pairs)), training_set.pairs.grades == Grade.CLICK
    weights = FirstTierTask(training_set, rows, settings.first_tier, "cpu").pair_weights
    assert is_click.mean() > 0.7
    assert weights[is_click].sum() / weights.sum() == pytest.approx(0.5)


def test_a_reranker_is_blamed_less_for_an_ad_that_was_passed_over_further_down(site):
    settings = quick_settings(reranker={"max_lists": 200, "blind_epochs": 0})
    training_set = prepare_training_set(site, settings)
    muse = Muse(training_set, settings).eval()
    task = SecondTierTask.build(muse, training_set, settings)
    lists = task.training
    assert np.isfinite(lists.passed_over).any(axis=1).mean() > 0.5

    def loss(shift):
        moved = replace(task, training=replace(lists, passed_over=lists.passed_over + shift))
        return moved.loss(np.arange(len(lists)), None)(muse.muse2).item()

    assert loss(np.nan) < loss(2) < loss(0)


def test_evaluation_tells_clicks_from_applications(site, model):
    events = site.interactions
    pairs = build_test_queries(site, None, [model], open_days=60, max_seekers=5_000).pairs
    clicked = events.filter(kind="click").join(pairs.filter(applied=False), ["seeker_id", "ad_id"])
    assert len(clicked) > len(pairs) / 2 and pairs["hired"].any()


def test_a_past_click_is_not_tested_because_its_ad_was_shown_again(site, model):
    ad_ids = dict(zip("ab", site.ads["ad_id"], strict=False))
    ids = {
        "seeker_id": pl.lit(site.seekers["seeker_id"][0]),
        "ad_id": pl.col("ad_id").replace(ad_ids),
    }
    past, later = (
        Dataset(
            site.seekers, site.ads.drop("opens", "closes"), events_of(*rows).with_columns(**ids)
        )
        for rows in ([("a", "click", 0)], [("a", "shown", 1), ("b", "click", 1)])
    )
    pairs = build_test_queries(later, past, [model], open_days=60, max_seekers=10).pairs
    assert pairs["ad_id"].to_list() == [ad_ids["b"]]


def test_a_test_query_has_every_application_and_only_the_latest_clicks(model):
    rows = [(f"ad {day}", "click", day) for day in range(31)]
    events = events_of(*rows, ("ad 0", "application", 0), ("ad 29", "application", 29))
    dataset = Dataset(events[:1].select("seeker_id"), events.select("ad_id").unique(), events)
    past = build_test_queries(dataset, None, [model], open_days=60, max_seekers=1).events
    last = dict(past.filter(query=30)["ad_id", "past_kind"].rows())
    clicks = {f"ad {day}": PastKind.CLICK for day in range(29 - MAX_PAST_ADS, 29)}
    assert last == clicks | dict.fromkeys(("ad 0", "ad 29"), PastKind.APPLICATION)


def test_clicked_ads_take_one_place_in_five_on_a_page_of_any_length(in_process, seekers, open_ads):
    seeker = seekers[:1]
    (clicked,) = in_process.ad_ids(seeker, top=15)
    events = open_ads.filter(pl.col("ad_id").is_in(clicked))
    past = PastAds.of_events(
        events.with_columns(owner=0, date=TODAY, past_kind=PastKind.CLICK.value)
    )
    (page,), (whole,) = (in_process.matches(seeker, top=top, past=past) for top in (10, 1_000))
    is_clicked = np.array([ad_id.decode() in clicked for ad_id in whole.ad_ids])
    assert page.ad_ids.tolist() == whole.ad_ids[:10].tolist()
    assert is_clicked[:10].sum() == 2 and is_clicked.sum() == 15
    assert (is_clicked.cumsum()[:75] <= 1 + np.arange(75) // 5).all()
    assert (np.diff(whole.scores) <= 0).all()


def test_a_pair_weighs_half_after_the_half_life(training_set):
    own = quick_settings(first_tier={"half_life_days": 10}).first_tier
    rows, days = np.arange(len(training_set.pairs)), training_set.pairs.days
    weights = FirstTierTask(training_set, rows, own, "cpu").pair_weights
    assert weights.mean() == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(weights / weights.max(), 0.5 ** ((days.max() - days) / 10), 1e-5)
