import json

import numpy as np
import polars as pl
import pytest

from muse_jobs import InvalidInputError
from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.schema.columns import ADS, SEEKERS
from tests.support import TODAY, simulate


def matches(folder):
    dataset = read_dataset(folder)
    events = dataset.interactions.join(dataset.ads, "ad_id")
    return events.join(dataset.seekers, "seeker_id", suffix="_wanted")


def test_every_column_is_filled(data):
    dataset = read_dataset(data)
    for table, schema in ((dataset.seekers, SEEKERS), (dataset.ads, ADS)):
        assert table.columns == [
            column.name for column in schema.columns if column.name not in ("place", "query")
        ]
        assert all(column.drop_nulls().n_unique() > 1 for column in table)


def test_exactly_the_asked_number_of_ads_is_open_today(open_ads):
    assert len(open_ads) == 6_000
    assert (open_ads["opens"] <= TODAY).all() and (open_ads["closes"] >= TODAY).all()
    assert open_ads["region"].n_unique() == 4


def test_events_are_as_sparse_as_the_papers(data, seekers):
    events = read_dataset(data).interactions
    applications = events.filter(kind="application")["seeker_id"].value_counts()["count"]
    assert len(events.filter(kind="hire")) / len(seekers) == pytest.approx(0.2, abs=0.02)
    assert len(applications) / len(seekers) == pytest.approx(0.2, abs=0.02)
    assert (applications >= 4).sum() / len(seekers) == pytest.approx(0.05, abs=0.015)


def test_ads_are_open_when_matched_and_a_hire_fills_them(data):
    events = matches(data)
    assert events["date"].is_between(events["opens"], events["closes"]).all()
    hires = events.filter(kind="hire")
    assert hires["ad_id"].is_unique().all() and hires["seeker_id"].is_unique().all()
    assert (hires["date"] == hires["closes"]).all()


def test_some_seekers_cross_a_border(data):
    on_site = matches(data).filter(~pl.col("remote"))
    regions = on_site.group_by("seeker_id").agg(pl.len(), pl.col("region").n_unique())
    assert 0.02 < (regions.filter(pl.col("len") >= 4)["region"] > 1).mean() < 0.5


def test_noise_loosens_the_link_between_seeker_and_ad(tmp_path):
    def same_job(noise):
        events = matches(simulate(tmp_path / str(noise), seekers=2_000, ads=2_000, noise=noise))
        return (events["occupation"] == events["occupation_wanted"]).mean()

    quiet, noisy, random = map(same_job, (0.0, 0.7, 1.0))
    assert quiet > noisy + 0.1 > random + 0.2
    assert random < 0.05


@pytest.mark.parametrize("gap", [0.0, 0.08])
def test_the_gender_gap_has_the_size_asked(gap, tmp_path):
    simulate(tmp_path, seekers=40_000, ads=8_000, weeks=8, gender_gap=gap)
    hires = matches(tmp_path).filter(kind="hire").drop_nulls("wage")
    men, women = (np.log(hires.filter(gender=each)["wage"]).mean() for each in ("male", "female"))
    assert men - women == pytest.approx(gap, abs=0.02)
    truth = json.loads((tmp_path / "truth.json").read_text())
    assert truth["realised_gender_gap_in_hires"] == pytest.approx(gap, abs=0.01)


def test_a_gap_that_the_market_cannot_hold_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="ask for a smaller gap"):
        simulate(tmp_path, seekers=500, ads=100, gender_gap=3.0)


def test_the_seed_decides_the_market(tmp_path):
    first, again, other = (
        read_dataset(simulate(tmp_path / name, seekers=300, ads=50, weeks=4, seed=seed))
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert first.interactions.equals(again.interactions) and first.ads.equals(again.ads)
    assert not first.interactions.equals(other.interactions)
