import json

import numpy as np
import polars as pl
import pytest

from muse_jobs import InvalidInputError
from muse_jobs.io.tables.dataset import read_dataset
from muse_training.datasets.simulation.behaviour import examination
from muse_training.datasets.simulation.logging_policy import NO_AD, ranked_lists
from muse_training.datasets.simulation.market import Market, Scenario
from tests.support import TODAY, simulate

PAIR = ["seeker_id", "ad_id"]
SITE = {"seekers": 4_000, "ads": 2_000, "regions": 1, "weeks": 6, "impressions": 40}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("site"), **SITE, drift=0.1)


@pytest.fixture
def market():
    return Market(Scenario(**SITE | {"seekers": 20_000}, today=TODAY))


def lists_for_all(market):
    return ranked_lists(market.board, market.seekers, market.day, 0.25, market.rng)


def test_the_funnel_narrows_and_every_reaction_follows_a_showing(site):
    events = read_dataset(site).interactions
    counts = dict(events["kind"].value_counts().rows())
    assert counts["shown"] > 5 * counts["click"] > 10 * counts["application"] > 20 * counts["hire"]
    assert counts["dismissal"] > 100 and events["rating"].drop_nulls().n_unique() == 11
    shown = events.filter(kind="shown")
    assert set(shown["position"]) == set(range(1, 11))
    reactions = events.filter(pl.col("kind").is_in(["click", "dismissal", "rating"]))
    assert reactions.join(shown, [*PAIR, "date"], how="anti").is_empty()
    assert events.filter(kind="application").select(PAIR).is_unique().all()


def test_a_hire_fills_the_ad_and_ends_the_search(site):
    dataset = read_dataset(site)
    events = dataset.interactions.join(dataset.ads.select("ad_id", "opens", "closes"), "ad_id")
    assert events["date"].is_between(events["opens"], events["closes"]).all()
    hires = events.filter(kind="hire")
    assert hires["ad_id"].is_unique().all() and hires["seeker_id"].is_unique().all()
    assert (hires["date"] == hires["closes"]).all()
    assert len(hires.join(events.filter(kind="click"), [*PAIR, "date"], how="semi")) > 50
    assert events.join(hires, "seeker_id").filter(pl.col("date") > pl.col("date_right")).is_empty()


def test_shuffled_lists_reveal_the_recorded_position_bias(site, market):
    lists = lists_for_all(market)
    full = np.flatnonzero((lists != NO_AD).all(axis=1))
    shown = market.show(full, market.rng.permuted(lists[full], axis=1))
    clicks = np.bincount(shown["position"] - 1, shown["clicked"])
    truth = json.loads((site / "truth.json").read_text())
    assert clicks / clicks[0] == pytest.approx(truth["position_bias"], abs=0.04)


def test_the_site_puts_better_ads_first_but_not_always(market):
    lists = lists_for_all(market)
    full = (lists != NO_AD).all(axis=1)
    assert (np.diff(np.sort(lists[full]), axis=1) > 0).all()
    worth = market.behaviour.worth(market.seekers[full], market.board.ads[lists[full]])
    assert worth[:, 0].mean() > worth[:, -1].mean() + 0.1
    assert 0.1 < (worth.argmax(axis=1) == 0).mean() < 0.5


def test_catchy_ads_draw_clicks_and_no_applications(market):
    ads = market.board.ads[lists_for_all(market)]

    def reactions(catchy):
        ads["catchy"] = catchy
        return market.behaviour.react(market.seekers, ads, np.random.default_rng(0))

    plain, catchy = reactions(False), reactions(True)
    assert catchy["clicked"].sum() > 1.3 * plain["clicked"].sum()
    assert plain["hired"].any()
    assert (plain[["applied", "hired"]] == catchy[["applied", "hired"]]).all()
    assert plain["clicked"].mean() < examination(10).mean() / 2


@pytest.mark.parametrize("drift", [0.0, 0.1])
def test_tastes_move_further_with_time_only_if_they_drift(drift):
    market = Market(Scenario(seekers=500, ads=200, regions=1, today=TODAY, drift=drift))
    ads = market.board.ads[None].repeat(500, axis=0)
    first, moved = market.behaviour.worth(market.seekers, ads), []
    for days in (7, 49):
        for _ in range(days):
            market.next_day()
        moved.append(np.abs(market.behaviour.worth(market.seekers, ads) - first).mean())
    assert moved[1] > 1.5 * moved[0] > 0.03 if drift else moved == [0, 0]


def test_without_the_options_a_seed_keeps_its_market(tmp_path):
    dataset = read_dataset(simulate(tmp_path, seekers=6_000, ads=1_500, regions=4))
    assert (len(dataset.ads), len(dataset.interactions.filter(kind="hire"))) == (9_455, 1_257)
    assert pl.read_parquet(tmp_path / "interactions.parquet").columns == [*PAIR, "kind", "date"]


def test_a_gender_gap_that_lists_would_dilute_is_refused():
    with pytest.raises(InvalidInputError, match="--gender-gap cannot go with --impressions"):
        Scenario(**SITE, today=TODAY, gender_gap=0.05)
