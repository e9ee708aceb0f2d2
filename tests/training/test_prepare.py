"""The prepare stage, and what keeps training's cost from growing with the data."""

import os

import numpy as np
import pytest

from muse_jobs import InvalidInputError
from muse_jobs.cli.processes import usable_cores
from muse_jobs.io.tables.dataset import read_dataset
from muse_training.cluster import mapping
from muse_training.cluster.session import map_tasks
from muse_training.datasets import chunks
from muse_training.datasets.featuriser_fitting import SideInformation
from muse_training.datasets.training_set import prepare_training_set
from muse_training.train import prepare
from muse_training.train.muse0_objective import pairs_per_epoch
from muse_training.train.reranker_objective import lists_per_stage
from tests.support import quick_settings


@pytest.fixture(scope="module")
def dataset(small_data):
    return read_dataset(small_data)


@pytest.mark.parametrize("address", [None, pytest.param("local", marks=pytest.mark.slow)])
def test_chunks_in_two_processes_or_on_ray_and_the_mapped_file_give_what_one_piece_does(
    address, dataset, tmp_path, monkeypatch
):
    whole = prepare_training_set(dataset, settings := quick_settings())
    monkeypatch.setattr(chunks, "ROWS_PER_CHUNK", 300)
    monkeypatch.setattr(prepare, "_ROWS_PER_WORKER", 300)
    monkeypatch.setattr(prepare, "usable_cores", lambda: 2)
    tasks = []
    monkeypatch.setattr(mapping, "map_tasks", lambda *task: tasks.append(task) or map_tasks(*task))
    (older := prepare.prepared_file(tmp_path, "other data", settings)).touch()
    path = prepare.prepared_file(tmp_path, "data", settings)
    prepare.write_prepared(path, dataset, settings, SideInformation(), address)
    assert bool(tasks) == bool(address)
    assert not older.exists() and path.stat().st_mode & 0o077 == 0
    mapped = prepare.open_prepared(path)
    assert isinstance(mapped.ads.numbers, np.memmap)
    assert mapped.featuriser.model_dump() == whole.featuriser.model_dump()
    assert mapped.region_map.keys == whole.region_map.keys
    for side in ("seekers", "ads"):
        one, other = getattr(mapped, side), getattr(whole, side)
        np.testing.assert_equal(one.tower_inputs(), other.tower_inputs())
    for name in ("ids", "regions", "licences"):
        one, other = (getattr(each.filter_columns, name) for each in (mapped, whole))
        np.testing.assert_equal(vars(one), vars(other))


def test_the_file_of_an_unfinished_run_is_kept(dataset, tmp_path):
    (theirs := prepare.prepared_file(tmp_path, "other data", settings := quick_settings())).touch()
    (tmp_path / "run-0").mkdir()
    ours = prepare.prepared_file(tmp_path, "data", settings)
    prepare.write_prepared(ours, dataset, settings, SideInformation(), None)
    assert theirs.exists() and ours.exists()


def test_only_runs_with_the_same_features_share_a_file(tmp_path):
    def file(**changes):
        return prepare.prepared_file(tmp_path, "data", quick_settings(**changes))

    assert file(reranker={"hidden": 8}) == file(first_tier={"dropout": 0.5}) == file()
    others = {"seed": 9}, {"features": {"tau": 2}}, {"first_tier": {"history": False}}
    assert len({file(), *(file(**each) for each in others)}) == 4


def test_a_run_that_cannot_fit_is_refused_with_its_estimate(dataset, tmp_path, monkeypatch):
    (limit := tmp_path / "memory.max").write_text("400000000\n")
    monkeypatch.setattr(prepare, "_CONTAINER_LIMITS", [limit])
    with pytest.raises(InvalidInputError, match=r"needs about \d\.\d GB more memory"):
        prepare.write_prepared(tmp_path / "x", dataset, quick_settings(), SideInformation(), None)
    assert [*tmp_path.iterdir()] == [limit]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_a_containers_quota_limits_the_cores(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores


def test_an_epoch_takes_all_of_a_small_dataset_and_grows_as_the_root_of_a_large_one():
    assert pairs_per_epoch(300_000) == 300_000
    assert pairs_per_epoch(4_000_000) == pytest.approx(2 * pairs_per_epoch(1_000_000), abs=2)


def test_the_rerankers_learn_from_more_lists_once_an_epoch_is_a_sample():
    assert lists_per_stage(1) == lists_per_stage(300_000) == 20_000
    assert lists_per_stage(4_000_000) == pytest.approx(2 * lists_per_stage(1_000_000), abs=2)


def test_the_latest_pairs_keep_their_ads_histories_and_rivals(training_set):
    latest = training_set.latest(500)
    assert len(latest.ads) < 0.8 * len(training_set.ads)
    assert 500 <= len(latest.folds.first_tier) < 1_000

    def described(own, rows):
        ids, pairs, past = (
            own.filter_columns.ids.texts,
            own.pairs[rows],
            own.histories[rows].weights,
        )
        first_day = latest.pairs.days[latest.folds.first_tier].min()
        still_open = np.flatnonzero(own.filter_columns.closes >= first_day)
        return pairs.seekers, ids(pairs.ads), sorted(ids(past.indices)), ids(still_open)

    for fold in ("reranker", "validation"):
        one, other = (described(each, getattr(each.folds, fold)) for each in (latest, training_set))
        np.testing.assert_equal(one, other)
