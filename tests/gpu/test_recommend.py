"""The batch job on a device gives what the usual pipeline does."""

import operator
import os
from contextlib import contextmanager

import polars as pl
import psutil
import pytest
import torch
from polars.testing import assert_frame_equal

from muse_jobs import InvalidInputError, MuseError
from muse_jobs.cli.app import build_app
from muse_jobs.index.methods import SearchMethod
from muse_jobs.model.folder import Model
from muse_jobs.schema.columns import day_number
from muse_training.batch import gpu_chunks
from muse_training.batch import seekers as reading
from muse_training.batch.gpu import on_device, on_gpu
from muse_training.batch.recommend import Job, open_job
from muse_training.batch.workers import Request
from muse_training.cli.gpu import check_gpu
from muse_training.cluster.processes import worker_processes
from muse_training.cluster.session import LOCAL
from muse_training.gpu.half import write_half_model
from tests.first_day import market
from tests.first_day.conftest import plain_model  # noqa: F401
from tests.promises.asking import FORMATS
from tests.support import TODAY

PAIR = ["seeker_id", "ad_id"]


@pytest.fixture
def jobs(device, monkeypatch):
    """Opens a job on the device and one on the cores, each of several batches of small chunks."""
    monkeypatch.setattr(reading, "_SEEKERS_PER_CHUNK", 7)

    @contextmanager
    def open_both(
        model, seekers, ads, ranker="muse2", at=TODAY, history=None, address=None, cores=0
    ):
        request = Request(model.folder, ranker, 10, at and day_number(at))

        def workers(rows, _):
            return on_device(request, device, address, None, rows, cores)

        with open_job(model, workers, request.at, seekers, ads, history) as job:
            yield job, Job(job.pool.on_cores, job.seekers, job.ads)

    return open_both


def recommended(both, **options):
    return [pl.concat(job.recommend(**options)) for job in both]


def assert_alike(found, expected, tolerance=1e-4):
    """Rounding may swap two ads that all but tie."""
    assert len(expected)
    assert_frame_equal(found.select(pl.nth(0), "rank"), expected.select(pl.nth(0), "rank"))
    assert found.schema == expected.schema
    shared = found.join(expected, PAIR)
    assert len(shared) >= 0.99 * len(expected)
    assert (shared["score"] - shared["score_right"]).abs().quantile(0.99) < tolerance


@pytest.mark.parametrize("ranker", ["muse0", "muse1", "muse2-hire", "muse2", "preferences"])
def test_each_ranker_ranks_alike_with_history(jobs, model, data, seekers, ranker):
    pairs, ads = pl.read_parquet(data / "interactions.parquet"), data / "open_ads.parquet"
    pairs = pairs.join(pl.read_parquet(ads), "ad_id", how="semi")[:40]
    asked = pl.concat([seekers[:15], seekers.join(pairs, "seeker_id", how="semi")]).unique(
        "seeker_id", maintain_order=True
    )
    history = {"seekers": asked, "ads": ads, "interactions": pairs}
    with jobs(model, asked, pl.read_parquet(ads)[::3], ranker, history=history) as both:
        found, expected = recommended(both)
    assert_alike(found, expected)
    assert found.join(pairs, PAIR).is_empty()


def test_clicked_ads_are_spaced_out_alike(jobs, model, open_ads, seekers):
    asked, ads = seekers[:10], open_ads[::3]
    with jobs(model, asked, ads) as (_, on_cores):
        clicks = pl.concat(on_cores.recommend()).select(*PAIR, kind=pl.lit("click"))
    history = {"seekers": asked, "ads": ads, "interactions": clicks}
    with jobs(model, asked, ads, history=history) as both:
        found, expected = recommended(both)
    assert_alike(found, expected)
    assert len(clicks) / 10 < len(found.join(clicks, PAIR)) <= len(clicks) / 4


def test_it_spreads_alike_and_finds_the_same_seekers(jobs, model, open_ads, seekers):
    competitors = seekers.filter(occupation=seekers["occupation"].mode().min())[:60]
    with jobs(model, competitors, open_ads[::3], at=None) as both:
        found, expected = recommended(both, spread=0.2)
        assert_alike(found, expected, 1e-3)
        assert len(found.join(pl.concat(both[0].recommend()), PAIR)) < 0.97 * len(found)
        assert_alike(*(job.recommend_seekers() for job in both))


def test_a_half_precision_model_ranks_alike(jobs, model, open_ads, seekers, tmp_path):
    with jobs(write_half_model(model, tmp_path / "half"), seekers[:40], open_ads[::3]) as both:
        assert_alike(*recommended(both), 2e-2)


@pytest.mark.parametrize("kept", sorted(FORMATS.glob("[0-9]*")), ids=lambda folder: folder.name)
def test_a_kept_model_ranks_alike(jobs, kept):
    ads = pl.read_parquet(kept / "shards/*/ads.parquet")
    own = "title", "text", "occupation", "skills", "latitude", "longitude", "wage", "hours"
    asked = ads.select(*own, seeker_id="ad_id")[:20]
    with jobs(Model.open(kept / "model"), asked, ads, at=None) as both:
        assert_alike(*recommended(both))


@pytest.mark.parametrize("flood", [0, 1_200])
def test_typed_queries_and_copies_are_as_on_the_cores(jobs, plain_model, monkeypatch, flood):  # noqa: F811
    roofer = market.ads().filter(ad_id="roofer-1")
    copies = roofer[[0] * flood].with_columns(ad_id=pl.format("copy-{}", pl.int_range(pl.len())))
    queries = [*["boulanger CDD Vienne"] * 7, None, "couvreur", None, "", "vendeur à Grenoble"]
    asked = pl.DataFrame({"query": queries}).with_columns(
        seeker_id=pl.format("s{}", pl.int_range(pl.len())),
        title=pl.lit("Couvreur"),
        place=pl.lit("Lyon"),
    )
    left, tabulate = [], gpu_chunks.tabulate
    monkeypatch.setattr(
        gpu_chunks, "tabulate", lambda *given: left.extend(given[-1].is_left) or tabulate(*given)
    )
    with jobs(plain_model, asked, pl.concat([market.ads(), copies]), "muse1") as both:
        folded, expected = recommended(both)
        assert_frame_equal(folded, expected, abs_tol=1e-4)
        assert left == [bool(query or flood) for query in queries]
        kept, expected = recommended(both, keep_copies=True)
        assert_frame_equal(kept, expected, abs_tol=1e-4)
    assert not folded.equals(kept)


def test_other_processes_prepare_the_seekers(jobs, model, open_ads, seekers):
    with jobs(model, seekers[:100], open_ads[::6], cores=1) as both:
        assert_alike(*recommended(both))


def test_a_worker_that_dies_is_an_error_and_none_outlives_one():
    with pytest.raises(MuseError, match="worker process died"), worker_processes(1) as map_over:
        list(map_over(os._exit, [1]))
    with pytest.raises(KeyboardInterrupt), worker_processes(1) as map_over:
        worker = psutil.Process(next(map_over(operator.call, [os.getpid])))
        raise KeyboardInterrupt
    assert worker.pid != os.getpid()
    assert not worker.is_running()


@pytest.mark.slow
def test_ray_gives_each_gpu_its_batches(jobs, model, open_ads, seekers, device, monkeypatch):
    if device.type == "cpu":
        monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 2}')
    with jobs(model, seekers[:100], open_ads[::6], address=LOCAL) as both:
        import ray

        assert_alike(*recommended(both))
        assert not ray.available_resources().get("GPU")


@pytest.mark.parametrize(("built_for", "remedy"), [(None, "a CUDA build"), ("13.0", "nvidia-smi")])
def test_with_no_gpu_the_commands_name_the_remedy(
    model, data, monkeypatch, tmp_path, built_for, remedy
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", built_for)
    files = [f"--{name}={data / name}.parquet" for name in ("seekers", "ads")]
    command = "recommend", str(model.folder), *files, f"--out={tmp_path}/out.csv", "--device=cuda"
    with pytest.raises(InvalidInputError, match=f"no CUDA device.*{remedy}"):
        build_app()(list(command), standalone_mode=False)
    with pytest.raises(InvalidInputError, match=f"no CUDA device.*{remedy}"):
        check_gpu(model.folder, data)
    assert not any(tmp_path.iterdir())


def test_options_that_a_gpu_would_ignore_are_refused(model):
    with pytest.raises(InvalidInputError, match="drop --search hnsw"):
        on_gpu(Request(model.folder, "muse2", 10, method=SearchMethod.HNSW), None, None)
