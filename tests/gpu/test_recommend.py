from functools import partial

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch

from muse_jobs import InvalidInputError
from muse_jobs.cli.app import build_app
from muse_jobs.index.methods import SearchMethod
from muse_jobs.model.runtimes import cuda
from muse_jobs.model.runtimes.cuda import CudaRuntime
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.ranking.exposure import NO_PENALTIES
from muse_jobs.schema.columns import day_number
from muse_training.batch.exposure.demand import predict_demand
from muse_training.batch.gpu import in_this_process, on_gpu
from muse_training.batch.recommend import open_job
from muse_training.batch.seekers import Seekers
from muse_training.batch.workers import Pool, Request
from muse_training.cli.gpu import check_gpu
from tests.support import TODAY


def test_one_process_ranks_as_the_shards_do(model, data, seekers, in_process, device):
    few = seekers[:40]
    request = Request(model.folder, "muse2", 10, day_number(TODAY))
    runtime = CudaRuntime(model) if device.type == "cuda" else EmbeddedRuntime(model)
    workers = partial(in_this_process, request, model, runtime, device)
    with open_job(model, workers, request.at, few, data / "open_ads.parquet", None) as job:
        found, expected = pl.concat(job.recommend()), in_process.matches(few)
    ad_ids = [ad_id.decode() for each in expected for ad_id in each.ad_ids]
    assert (found["ad_id"] == pl.Series(ad_ids)).mean() > 0.98
    scores = np.concatenate([each.scores for each in expected])
    np.testing.assert_allclose(found["score"], scores, atol=1e-2)


def test_one_process_spreads_as_the_shards_do(model, shards, open_ads, seekers, device):
    competitors = Seekers.of_frame(
        seekers.filter(occupation=seekers["occupation"].mode().min())[:100]
    )
    request = Request(model.folder, "muse2", 10, day_number(TODAY), SearchMethod.EXACT)
    runtime = CudaRuntime(model) if device.type == "cuda" else EmbeddedRuntime(model)
    with in_this_process(request, model, runtime, device, open_ads) as pool:
        penalties = predict_demand(pool, competitors, open_ads).fit_penalties(0.2).penalties
        found = pl.concat(pool.rank(competitors, "", 10, penalties))
    sharded = Pool.of_shards(request, shards, map)
    plain, expected = (
        pl.concat(sharded.rank(competitors, "", 10, each)) for each in (NO_PENALTIES, penalties)
    )
    assert (found["ad_id"] == expected["ad_id"]).mean() > 0.95
    assert (found["ad_id"] == plain["ad_id"]).mean() < 0.9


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
    with pytest.raises(InvalidInputError, match="drop --address"):
        on_gpu(Request(model.folder, "muse2", 10), "127.0.0.1:6379")
    with pytest.raises(InvalidInputError, match="drop --search hnsw"):
        on_gpu(Request(model.folder, "muse2", 10, method=SearchMethod.HNSW), None)


def test_an_onnx_runtime_without_cuda_names_the_package(model, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(InvalidInputError, match=r"no CUDA provider.*onnxruntime-gpu"):
        CudaRuntime(model)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_does_not_start_is_an_error_and_not_the_cpu(model, monkeypatch):
    """Asked for a provider that it cannot load, ONNX Runtime goes on with the CPU."""
    monkeypatch.setattr(cuda, "_CUDA", "AbsentExecutionProvider")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [cuda._CUDA])
    with pytest.raises(InvalidInputError, match="could not use a GPU; check nvidia-smi"):
        CudaRuntime(model)
