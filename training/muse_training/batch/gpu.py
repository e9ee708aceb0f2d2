"""`muse recommend --device cuda`: one process, with every ad in one shard on the GPU."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

import polars as pl
import torch
from threadpoolctl import threadpool_limits

from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_jobs.index.methods import SearchMethod
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import Runtime
from muse_jobs.model.runtimes.cuda import CudaRuntime
from muse_jobs.recommender import Recommender
from muse_training.batch.gpu_scan import TorchSearcher
from muse_training.batch.workers import Pool, Request, Workers
from muse_training.cluster.devices import require_gpu


def on_gpu(request: Request, address: str | None) -> Workers:
    if address is not None:
        raise InvalidInputError("--device cuda runs on this machine, with no Ray; drop --address")
    if request.method is SearchMethod.HNSW:
        raise InvalidInputError("--device cuda always scans; drop --search hnsw")
    device, model = require_gpu(), Model.open(request.model)
    return partial(in_this_process, request, model, CudaRuntime(model), device)


@contextmanager
def in_this_process(
    request: Request, model: Model, runtime: Runtime, device: torch.device, ads: pl.DataFrame
) -> Iterator[Pool]:
    # What stays on the CPU is too small for BLAS threads to do anything but spin.
    with closing(runtime), threadpool_limits(1):
        searcher = partial(TorchSearcher, device=device)
        with progress_bar("Indexing ads"):
            recommender = Recommender.of_ads(ads, model, request.ranker, runtime, searcher)
        yield Pool.here(request, recommender)
