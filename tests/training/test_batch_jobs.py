"""Where `muse shard` and `muse recommend` work, and that the place never changes the result."""

from contextlib import contextmanager
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from muse_jobs.cli.app import build_app
from muse_jobs.errors import InvalidInputError
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.snapshot import read_shard_list, read_source_file
from muse_jobs.io.tables import reading
from muse_jobs.io.tables.reading import read_table
from muse_jobs.schema.columns import ADS
from muse_training.batch import cores, spilled_ads
from muse_training.batch.cores import workers_worth_starting
from muse_training.cli import batch
from muse_training.cluster import mapping
from tests.support import TODAY, as_csv, write_shards


def muse(*arguments):
    build_app()(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture
def ads_file(open_ads, tmp_path):
    return as_csv(open_ads.sample(400, seed=0, shuffle=True), tmp_path / "ads.csv")


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(reading, "_ROWS_PER_BLOCK", 70)
    monkeypatch.setattr(spilled_ads, "_BYTES_PER_FILE", 20_000)


@pytest.fixture
def started(monkeypatch):
    """What a command starts on a machine with two cores. Worker processes are real, Ray is not."""
    calls, worker_processes = [], mapping.worker_processes

    @contextmanager
    def ray_session(address):
        calls.append(address)
        yield

    def noted(count):
        calls.append(count)
        return worker_processes(count)

    monkeypatch.setattr(batch, "usable_cores", lambda: 2)
    monkeypatch.setattr(mapping, "ray_session", ray_session)
    monkeypatch.setattr(mapping, "map_tasks", map)
    monkeypatch.setattr(mapping, "worker_processes", noted)
    return calls


def test_streamed_ads_give_the_shards_of_the_whole_file(model, ads_file, small_chunks, tmp_path):
    ads, day = read_table(ads_file, ADS), TODAY + timedelta(days=5)
    kept, out = ads.filter(pl.col("closes") >= day), tmp_path / "[new]" / "region=1"
    assert 0 < len(kept) < len(ads)
    whole = write_shards(model, kept, tmp_path / "whole", max_ads=50)
    muse("shard", model.folder, "--ads", ads_file, "--at", day, "--max-ads", 50, "--out", out)

    listing = read_shard_list(out)
    assert listing.shards == read_shard_list(whole).shards
    assert listing.log_offset.epoch == LogOffset.of_file(ads).epoch
    for path in whole.glob("*/*.npy"):
        assert (out / path.relative_to(whole)).read_bytes() == path.read_bytes()
    assert_frame_equal(read_source_file(out, listing), ads, check_row_order=False)
    assert list(out.parent.iterdir()) == [out] and not any(out.rglob("*.arrow"))


def test_a_duplicate_in_the_last_chunk_leaves_nothing(model, ads_file, small_chunks, tmp_path):
    lines = ads_file.read_text().splitlines(keepends=True)
    ads_file.write_text("".join([*lines, lines[1]]))
    with pytest.raises(InvalidInputError, match="row 401: ad_id is a duplicate"):
        muse("shard", model.folder, "--ads", ads_file, "--at=any", "--out", tmp_path / "shards")
    assert list(tmp_path.iterdir()) == [ads_file]


@pytest.mark.parametrize("command", ["shard", "recommend"])
def test_a_small_job_starts_nothing_unless_given_an_address(
    command, model, ads_file, seekers, started, tmp_path
):
    arguments = command, model.folder, "--ads", ads_file, "--at", TODAY
    if command == "recommend":
        arguments += "--seekers", as_csv(seekers[:30], tmp_path / "seekers.csv")
    muse(*arguments, "--out", tmp_path / "here.csv")
    assert started == []
    muse(*arguments, "--out", tmp_path / "ray.csv", "--address", "local")
    assert started == ["local"]


@pytest.mark.slow
def test_worker_processes_give_the_same_results(
    model, ads_file, seekers, started, monkeypatch, tmp_path
):
    options = model.folder, "--ads", ads_file, "--at", TODAY, "--spread", 0.3
    options += "--seekers", as_csv(seekers[:30], tmp_path / "seekers.csv")

    def results(folder):
        muse("shard", *options, "--out", folder / "shards")
        muse("recommend", *options, "--out", folder / "matches.csv")
        paths = [folder / "matches.csv", *folder.rglob("*.npy")]
        return {path.relative_to(folder): path.read_bytes() for path in paths}

    here = results(tmp_path / "here")
    monkeypatch.setattr(cores, "_LEAST_PER_WORKER", 1e-6)
    assert results(tmp_path / "workers") == here
    assert started == [2, 2]


def test_a_larger_job_gets_more_workers_up_to_the_cores(model):
    counts = [workers_worth_starting(model, ads, 0, 8) for ads in (5_000, 200_000, 1_000_000)]
    assert 0 == counts[0] < counts[1] < counts[2] == 8
    assert workers_worth_starting(model, 400, 100_000, 8) == 8
    assert workers_worth_starting(model, 1_000_000, 100_000, 1) == 0
