"""Bad events are found by the serving model, and honest ones pass."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest

from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.io.tables.events import interests
from muse_training.datasets.trained_pairs import trained_on
from muse_training.retraining.quarantine import Quarantine
from muse_training.retraining.screening import screen
from tests.support import TODAY


@pytest.fixture(scope="module")
def dataset(data):
    return read_dataset(data)


@pytest.fixture(scope="module")
def honest(dataset, model):
    """The pairs that were held out, as one day's."""
    pairs = interests(dataset.interactions)
    return pairs.filter(~trained_on(model, pairs)).select("seeker_id", "ad_id")


def left_out(dataset, model, *parts):
    """The share of each part of a day's pairs that screening finds bad."""
    old = dataset.interactions.filter(trained_on(model, dataset.interactions))
    parts = [part.with_columns(date=TODAY, kind=pl.lit("application")) for part in parts]
    parts = [part.filter(~trained_on(model, part)) for part in parts]
    day = pl.concat(parts).unique(maintain_order=True)
    dataset = replace(dataset, interactions=pl.concat([old, day], how="diagonal"))
    findings = screen(day.drop("kind"), interests(old), dataset, model, Quarantine().periods)
    return [len(findings.of(part)) / len(part) for part in parts]


def everyone_on(seekers, ads):
    return seekers.select("seeker_id").join(ads.select("ad_id"), how="cross")


def test_an_honest_day_passes(dataset, model, honest):
    assert left_out(dataset, model, honest) == [0]


def test_a_day_of_shuffled_ids_is_left_out(dataset, model, honest):
    assert left_out(dataset, model, honest.with_columns(pl.col("ad_id").shuffle(0))) == [1]


def test_ids_that_are_shuffled_only_among_neighbours_fit_worse_than_usual(dataset, model, honest):
    cell = pl.col("latitude") // 0.3, pl.col("longitude") // 0.3
    shuffled = honest.join(dataset.ads, "ad_id", maintain_order="left").select(
        "seeker_id", pl.col("ad_id").shuffle(0).over(*cell)
    )
    assert left_out(dataset, model, shuffled) == [1]


def test_a_bot_is_left_out_and_the_rest_of_its_day_is_kept(dataset, model, honest, open_ads):
    bot = everyone_on(dataset.seekers.join(honest, "seeker_id", how="anti")[:2], open_ads[:800])
    assert left_out(dataset, model, honest, bot) == [0, 1]


@pytest.mark.parametrize("profiles", ["real", "empty"])
def test_a_crowd_on_a_few_ads_is_left_out(dataset, model, honest, open_ads, profiles):
    crowd = dataset.seekers.sample(300, seed=0)
    if profiles == "empty":
        crowd = crowd.select(pl.col("seeker_id") + "-new")
        dataset = replace(dataset, seekers=pl.concat([dataset.seekers, crowd], how="diagonal"))
    few = open_ads.join(honest, "ad_id", how="anti").sample(4, seed=0)
    assert left_out(dataset, model, honest, everyone_on(crowd, few)) == [0, 1]


def test_the_quarantine_holds_events_and_not_whole_days_and_forgets_those_that_are_gone(tmp_path):
    days = [date(2026, 1, day) for day in (1, 1, 2, 2)]
    events = pl.DataFrame({"seeker_id": [*"abac"], "ad_id": "x", "date": days})
    Quarantine().adding(events[[0, 3]]).write(tmp_path / "quarantine.npz")
    quarantine = Quarantine.read(tmp_path / "quarantine.npz")
    assert np.flatnonzero(quarantine.holds(events)).tolist() == [0, 3]
    assert np.flatnonzero(quarantine.only_of(events, days[:1]).holds(events)).tolist() == [3]
    assert len(quarantine.only_of(events[:3], []).events) == 1
