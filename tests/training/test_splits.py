from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest

from muse_jobs import InvalidInputError
from muse_jobs.io.tables.dataset import Dataset, read_dataset
from muse_training.datasets.splits import choose_split, training_part
from muse_training.datasets.training_set import prepare_training_set
from muse_training.train.stages import fit
from tests.support import TODAY, quick_settings, same_weights

CUT_OFF = TODAY - timedelta(days=20)


@pytest.fixture(scope="module")
def dataset(small_data):
    return read_dataset(small_data)


def divided(dataset, **split):
    events = dataset.interactions
    kept = training_part(dataset, choose_split(events, quick_settings(split=split))).interactions
    return kept, events.join(kept, events.columns, how="anti", nulls_equal=True)


def test_nothing_after_the_cut_off_changes_what_is_learned(dataset):
    settings = quick_settings(split={"test_from": CUT_OFF})
    later = pl.col("date") >= CUT_OFF
    past, future = dataset.interactions.filter(~later), dataset.interactions.filter(later)
    scrambled = future.with_columns(pl.col("ad_id").shuffle(seed=0), kind=pl.lit("hire"))[::2]
    late_hires = past[:200].with_columns(kind=pl.lit("hire"), date=CUT_OFF)
    new_ad = pl.col("opens") >= CUT_OFF
    ads = dataset.ads.with_columns(
        title=pl.when(new_ad).then(pl.lit("astronaut")).otherwise("title"),
        closes=pl.when(pl.col("closes") >= CUT_OFF).then(pl.lit(TODAY)).otherwise("closes"),
    )
    altered = Dataset(dataset.seekers, ads, pl.concat([late_hires, past, scrambled]))
    before_the_cut = replace(dataset, interactions=dataset.interactions[1:])
    markets = [prepare_training_set(each, settings) for each in (dataset, altered, before_the_cut)]
    original, after, before = (fit(training_set, settings) for training_set in markets)
    assert markets[0].featuriser.model_dump() == markets[1].featuriser.model_dump()
    assert markets[0].radius_km == markets[1].radius_km
    assert same_weights(after, original)
    assert not same_weights(before, original)


def test_the_default_holds_out_the_latest_dates(dataset):
    kept, held = divided(dataset)
    assert kept["date"].max() < held["date"].min()
    assert len(held) / len(dataset.interactions) == pytest.approx(0.05, abs=0.015)


def test_random_weeks_are_held_out_whole(dataset):
    kept, held = (
        set(part["date"].dt.week()) for part in divided(dataset, by="weeks", test_share=0.3)
    )
    assert len(held) >= 3 and not kept & held
    assert min(held) < max(kept)


@pytest.mark.parametrize("dated", [True, False])
def test_new_seekers_are_held_out_whole_and_by_default_without_dates(dataset, dated):
    if not dated:
        events = dataset.interactions.with_columns(date=pl.lit(None, pl.Date))
        dataset = replace(dataset, interactions=events)
    kept, held = divided(dataset, by="seekers" if dated else None, test_share=0.2)
    assert not set(kept["seeker_id"]) & set(held["seeker_id"])
    assert len(held) / len(dataset.interactions) == pytest.approx(0.2, abs=0.02)


def test_models_with_different_seeds_hold_out_the_same_pairs(dataset):
    splits = [
        choose_split(dataset.interactions, quick_settings(seed=seed, split={"by": "seekers"}))
        for seed in (0, 1)
    ]
    one, other = (training_part(dataset, split).interactions for split in splits)
    assert one.equals(other) and len(one) < len(dataset.interactions)


def test_a_share_of_zero_holds_nothing_out(dataset):
    assert divided(dataset, test_share=0)[1].is_empty()


def test_a_split_that_the_data_cannot_give_is_refused(dataset):
    undated = dataset.interactions.with_columns(date=pl.lit(None, pl.Date))
    with pytest.raises(InvalidInputError, match="a split by weeks needs"):
        divided(replace(dataset, interactions=undated), by="weeks")
    with pytest.raises(InvalidInputError, match="no interaction is dated before"):
        divided(dataset, test_from=TODAY - timedelta(days=999))
