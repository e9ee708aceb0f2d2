"""What keeps the memory and time of an evaluation or an audit from growing with the data."""

from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest

from muse_jobs.io.tables.dataset import distinct_pairs, read_dataset
from muse_jobs.recommender import Recommender
from muse_training.evaluation import run, windows
from muse_training.evaluation.baselines import training_data
from muse_training.evaluation.systems import ranker_family


@pytest.fixture(scope="module")
def dataset(data):
    return read_dataset(data)


def test_windows_hold_few_ads_and_answer_as_one_index_of_all_does(model, dataset, monkeypatch):
    ads = dataset.ads.sample(1_500, seed=0)
    first, last = ads["opens"].min() - timedelta(20), ads["closes"].max() + timedelta(20)
    days = pl.date_range(first, last, "4d", eager=True)
    seekers = dataset.seekers.head(len(days)).with_columns(date=days)
    monkeypatch.setattr(windows, "_NEW_ADS_PER_WINDOW", 200)
    monkeypatch.setattr(windows, "ROWS_PER_CHUNK", 150)

    def answers(recommender, asked):
        lists = recommender.recommend(asked, None, asked["date"].to_physical().to_list(), 10)
        return [each.ad_ids.tolist() for each in lists]

    family, found = ranker_family(model, ["muse2"]), []
    for asked, shards in windows.in_windows(seekers, ads, family.encoder, family.radius_km):
        assert sum(len(shard.segment) for _, shard in shards.shards) < len(ads) / 2
        found += answers(Recommender(family.encoder, shards, family.rankers["muse2"]), asked)
    assert found == answers(Recommender.of_ads(ads, model, "muse2"), seekers)
    assert sum(map(len, found)) > len(days) and not found[0] and not found[-1]

    ((early, shards),) = windows.in_windows(seekers[:1], ads, family.encoder, family.radius_km)
    assert answers(Recommender(family.encoder, shards, family.rankers["muse2"]), early) == [[]]


def test_baselines_get_every_pair_up_to_a_budget_and_then_the_latest(dataset, monkeypatch):
    assert training_data.within_budget(dataset, 60) == (dataset, [])
    monkeypatch.setattr(training_data, "_MOST_PAIRS", 2_000)
    part, (warning,) = training_data.within_budget(dataset, 60)
    every, kept = distinct_pairs(dataset.interactions), distinct_pairs(part.interactions)
    since = kept["date"].min()
    assert kept.equals(every.filter(pl.col("date") >= since))
    assert (kept["date"] > since).sum() < 2_000 <= len(kept)
    assert f"{len(kept):,} of the model's {len(every):,}" in warning and str(since) in warning
    rivals = dataset.ads.filter(pl.col("closes") >= since)["ad_id"]
    assert set(part.ads["ad_id"]) == {*rivals, *kept["ad_id"]} != set(dataset.ads["ad_id"])


def test_with_no_dates_the_budget_keeps_whole_seekers(dataset, monkeypatch):
    monkeypatch.setattr(training_data, "_MOST_PAIRS", 2_000)
    events = dataset.interactions.with_columns(date=pl.lit(None, pl.Date))
    part, (warning,) = training_data.within_budget(replace(dataset, interactions=events), 60)
    assert part.interactions.equals(events.join(part.seekers, "seeker_id", how="semi"))
    assert 2_000 <= len(distinct_pairs(part.interactions)) < 2_100 and "sample" in warning


def test_a_large_market_gets_a_smaller_sample_unless_one_is_asked_for(model, data, monkeypatch):
    monkeypatch.setattr(run, "_OPEN_ADS_IN_A_LARGE_MARKET", 10)
    monkeypatch.setattr(run, "_SEEKERS_IN_A_LARGE_MARKET", 5)
    monkeypatch.setattr(run, "trained_part", lambda *_: None)
    for asked, tested in ((None, 5), (8, 8)):
        results = run.run_evaluation(model, data, max_seekers=asked)
        assert results.groups["kind"]["all"].seekers == tested
        assert any("--max-seekers" in each for each in results.warnings) == (asked is None)
