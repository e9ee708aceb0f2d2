"""`muse recommend --device cuda`: one process, with every ad in one shard on the GPU."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import polars as pl
import torch
from threadpoolctl import threadpool_limits

from muse_jobs.errors import InvalidInputError
from muse_jobs.model.folder import Model
from muse_jobs.options import SearchMethod
from muse_jobs.progress import progress_bar
from muse_jobs.ranking.encoder import Encoder
from muse_jobs.ranking.engine import Engine
from muse_jobs.ranking.rankers import open_ranker
from muse_jobs.runtimes import Runtime
from muse_jobs.runtimes.cuda import CudaRuntime
from muse_jobs.search.routing import Coverage
from muse_jobs.tables.table import Table
from muse_training.gpu.device import require_gpu
from muse_training.gpu.scan import TorchShard
from muse_training.jobs.workers import Pool, Recommender, Request, Workers


def on_gpu(request: Request, address: str | None) -> Workers:
    if address is not None:
        raise InvalidInputError("--device cuda runs on this machine, with no Ray; drop --address")
    if request.method is SearchMethod.HNSW:
        raise InvalidInputError("--device cuda always scans; drop --search hnsw")
    device, model = require_gpu(), Model.open(request.model)
    return in_this_process(request, model, CudaRuntime(model), device)


def in_this_process(
    request: Request, model: Model, runtime: Runtime, device: torch.device
) -> Workers:
    @contextmanager
    def workers(ads: pl.DataFrame) -> Iterator[Pool]:
        # What stays on the CPU is too small for BLAS threads to do anything but spin.
        with closing(runtime), threadpool_limits(1):
            encoder, radius_km = Encoder.of(model, runtime), model.card.radius_km
            with progress_bar("Indexing ads"):
                engine = Engine([_one_shard(encoder, ads, radius_km, device)], radius_km)
            recommender = Recommender(encoder, engine, open_ranker(request.ranker, model, runtime))
            yield Pool.here(request, recommender)

    return workers


def _one_shard(
    encoder: Encoder, ads: pl.DataFrame, radius_km: float | None, device: torch.device
) -> tuple[Coverage, TorchShard]:
    table = Table.from_frame(ads)
    return Coverage.of("all", table), TorchShard(encoder.index(table), radius_km, device=device)
