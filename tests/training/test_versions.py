from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from muse_jobs import InvalidInputError
from muse_jobs.index.filters import FilterColumns, is_open
from muse_jobs.io.tables.dataset import read_dataset, read_dataset_and_files
from muse_jobs.io.tables.settings import TableSettings, following
from muse_jobs.model.folder import Model
from muse_jobs.model.reading import reading_for
from muse_jobs.schema.columns import day_number
from muse_jobs.schema.table import Table
from muse_training.datasets.training_set import prepare_training_set
from muse_training.datasets.versions import ads_over_time, as_they_stood
from muse_training.datasets.vocabularies import FEWEST_SEEKERS
from muse_training.evaluation.queries import build_test_queries
from muse_training.train.stages import fit
from tests.support import TODAY, quick_settings, same_weights

DAY = date(2026, 1, 1)


def rewritten(dataset, until=TODAY):
    """Every profile and ad has been edited since, to say what the outcome was."""
    hired = dataset.interactions.filter(kind="hire").unique("seeker_id", keep="first")
    outcomes = hired.select("seeker_id", title="hired for " + pl.col("ad_id"))
    return replace(
        dataset,
        seekers=dataset.seekers.drop("title").join(
            outcomes, "seeker_id", how="left", maintain_order="left"
        ),
        ads=dataset.ads.with_columns(title=pl.lit("filled"), wage=0.0),
        earlier_seekers=dataset.seekers.with_columns(until=until),
        earlier_ads=dataset.ads.with_columns(until=until),
    )


def test_a_profile_or_an_ad_edited_after_the_hire_does_not_reach_training(small_data):
    dataset, settings = read_dataset(small_data), quick_settings()
    edited = rewritten(dataset)
    original, versioned = (prepare_training_set(each, settings) for each in (dataset, edited))
    leaky = prepare_training_set(replace(edited, earlier_seekers=None, earlier_ads=None), settings)
    assert {"hired", "filled"} <= {*leaky.featuriser.words.terms}
    assert versioned.featuriser.model_dump() == original.featuriser.model_dump()
    assert same_weights(fit(versioned, settings), fit(original, settings))


def test_a_seeker_keeps_their_history_and_their_pairs_across_versions(small_data):
    dataset, settings = read_dataset(small_data), quick_settings()
    edited = rewritten(dataset, dataset.interactions["date"].median().date())
    original, versioned = (prepare_training_set(each, settings) for each in (dataset, edited))
    assert len(versioned.seekers) > len(original.seekers) and len(versioned.ads) > len(original.ads)
    assert (versioned.histories.lengths == original.histories.lengths).all()

    def never_negatives(training_set):
        ids, seekers = training_set.filter_columns.ids, training_set.pairs.seekers[:300]
        return [{*ids.texts(training_set.ads_of(seeker))} for seeker in seekers]

    assert never_negatives(versioned) == never_negatives(original)


def test_the_versions_of_one_profile_count_as_one_seeker(small_data):
    dataset, days = read_dataset(small_data), 6
    events = dataset.interactions.sort("date").unique("date", keep="first", maintain_order=True)
    events = events[:days].with_columns(seeker_id=pl.lit("often edited"))
    island = {"latitude": -49.35, "longitude": 70.22}
    earlier = events.select("seeker_id", until="date", text=pl.lit("Zabriskie"), **island)
    edited = replace(
        dataset,
        seekers=pl.concat([dataset.seekers, earlier[:1].select("seeker_id")], how="diagonal"),
        interactions=pl.concat([dataset.interactions, events]),
        earlier_seekers=earlier,
    )
    training_set = prepare_training_set(edited, quick_settings())
    assert np.bincount(training_set.people).max() >= FEWEST_SEEKERS
    assert "zabriskie" not in training_set.featuriser.words.terms
    assert min(latitude for latitude, _ in training_set.featuriser.grid.points) > -48


def test_evaluation_reads_each_side_as_it_stood(data, model):
    dataset = read_dataset(data)
    original, versioned = (
        build_test_queries(each, None, [model], open_days=60, max_seekers=200)
        for each in (dataset, rewritten(dataset))
    )
    for name, key in (("rows", ["query"]), ("events", ["query", "ad_id"]), ("ads", ["ad_id"])):
        expected = getattr(original, name).sort(key)
        assert len(expected) and getattr(versioned, name).sort(key)[expected.columns].equals(
            expected
        )


@given(st.sets(st.integers(0, 9), min_size=1), st.sets(st.integers(0, 10)))
def test_one_version_of_an_ad_is_open_each_day_and_a_pair_finds_its_own(ends, days):
    def dates(numbers):
        return pl.Series([DAY + timedelta(each) for each in numbers], dtype=pl.Date)

    ads = pl.DataFrame({"ad_id": "a", "wage": 99.0})
    earlier = pl.DataFrame({"wage": [float(each) for each in ends], "until": dates(ends)})
    earlier = earlier.with_columns(ad_id=pl.lit("a"))
    pairs = pl.DataFrame({"date": dates(days)}).with_columns(ad_id=pl.lit("a"))
    expected = {day: min((end for end in ends if end >= day), default=99) for day in days}
    assert as_they_stood(pairs, ads, earlier, "ad_id")["wage"].to_list() == [*expected.values()]
    columns = FilterColumns.of(Table.from_frame(ads_over_time(ads, earlier, pairs)))
    for day in range(11):
        number = day_number(DAY) + day
        (row,) = np.flatnonzero(is_open(columns.opens, columns.closes, number, number))
        assert columns.wages[row] == expected.get(day, columns.wages[row])


@pytest.mark.parametrize(
    ("earlier", "day", "message"),
    [
        ("t,2026-01-02\n", DAY, "row 1: seeker_id is not in seekers.csv"),
        ("s,2026-01-02\ns,2026-01-02\n", DAY, "row 2: seeker_id has two versions"),
        ("s,\n", DAY, "row 1: until is "),
        ("s,2026-01-02\n", "", "need interactions with dates"),
    ],
)
def test_earlier_versions_must_agree_with_the_other_tables(earlier, day, message, tmp_path):
    (tmp_path / "seekers.csv").write_text("seeker_id\ns\n")
    (tmp_path / "ads.csv").write_text("ad_id\na\n")
    (tmp_path / "interactions.csv").write_text(f"seeker_id,ad_id,kind,date\ns,a,hire,{day}\n")
    (tmp_path / "earlier_seekers.csv").write_text(f"seeker_id,until\n{earlier}")
    with pytest.raises(InvalidInputError, match=f"earlier_seekers.csv.*{message}"):
        read_dataset(tmp_path)


def test_earlier_versions_are_read_as_the_current_ones_are(model, tmp_path):
    (tmp_path / "seekers.csv").write_text("seeker_id,Poste\ns,chef\n")
    (tmp_path / "ads.csv").write_text("ad_id\na\n")
    (tmp_path / "interactions.csv").write_text(f"seeker_id,ad_id,kind,date\ns,a,hire,{DAY}\n")
    (tmp_path / "earlier_seekers.csv").write_text(f"seeker_id,Poste,query,until\ns,cook,x,{DAY}\n")
    (tmp_path / "earlier_ads.csv").write_text("ad_id,until\n")
    with following({"seekers": TableSettings(columns={"title": "Poste"})}):
        trained_on, files = read_dataset_and_files(tmp_path)
    with reading_for(Model(model.folder, model.card.model_copy(update={"tables": files}))):
        later = read_dataset(tmp_path)
    for dataset in (trained_on, later):
        assert dataset.earlier_seekers.rows() == [("s", "cook", DAY)]
        assert dataset.earlier_ads is None
