"""`muse recommend --device cuda`: the cores prepare seekers ahead, and the GPUs rank them.

Every GPU holds all the open ads, and they take batches in turn. The towers stay on the cores: they
cost a small part of making their inputs, and the vectors are then the same as in serving.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import polars as pl
import torch

from muse_jobs.cli.processes import usable_cores
from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_jobs.index.filters import least_cosine
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.query import CANDIDATES
from muse_jobs.index.snapshot import open_shards
from muse_jobs.model.folder import Model
from muse_jobs.numeric.arrays import Floats
from muse_jobs.ranking.rankers import HEADS, PREFERENCES, FirstTier
from muse_training.batch import gpu_chunks
from muse_training.batch.device.arrays import Ranked, SeekerRows
from muse_training.batch.device.graph import TorchGraph
from muse_training.batch.device.ranker import DeviceRanker, Rules
from muse_training.batch.device.reranking import Head
from muse_training.batch.gpu_chunks import Answer, Index, layout_of
from muse_training.batch.indexing import build_shards
from muse_training.batch.seekers import Chunk
from muse_training.batch.workers import Pool, Request, Tables, Task, Workers, shards_folder
from muse_training.cluster.devices import require_gpu
from muse_training.cluster.mapping import mapping
from muse_training.cluster.processes import MapOver
from muse_training.cluster.session import LOCAL, gpu_workers

CHUNKS_PER_BATCH = 4
"""The more seekers a batch has, the closer together those of one block live."""


class Batch(NamedTuple):
    chunks: list[SeekerRows | None]
    top: int
    penalties: Floats | None
    folds_copies: bool


RankBatches = Callable[[Iterable[Batch]], Iterator[list[Ranked]]]


@dataclass(frozen=True)
class DevicePool(Pool):
    on_cores: Pool
    """The usual pipeline, with the same shards and workers."""


def on_gpu(request: Request, address: str | None, scratch: Path | None) -> Workers:
    if request.method is SearchMethod.HNSW:
        raise InvalidInputError("--device cuda always scans; drop --search hnsw")
    device = require_gpu() if address in (None, LOCAL) else torch.device("cuda")
    return lambda ads, _: on_device(request, device, address, scratch, ads)


@contextmanager
def on_device(
    request: Request,
    device: torch.device,
    address: str | None,
    scratch: Path | None,
    ads: pl.DataFrame,
    cores: int | None = None,
) -> Iterator[DevicePool]:
    """On each GPU of the Ray at `address`, or with none on one GPU and `cores` other processes.

    With 0 of those, this process does their work.
    """
    request = replace(request, method=SearchMethod.EXACT)
    with ExitStack() as stack:
        index = Index(request, stack.enter_context(shards_folder(scratch)))
        map_over = stack.enter_context(mapping(address, usable_cores() if cores is None else cores))
        if address is not None:
            rank = stack.enter_context(gpu_workers(partial(open_ranker, index, device)))
        model, offset = Model.open(request.model), LogOffset(epoch="")
        build_shards(model, ads, offset, index.shards, method=request.method, map_over=map_over)
        on_cores = Pool.of_shards(request, index.shards, map_over)
        if request.ranker == PREFERENCES:  # It has no scan and no network.
            yield DevicePool(request, on_cores.run, on_cores)
            return
        index.write_ad_ids(ads)
        if address is None:
            with progress_bar("Copying ads to the GPU"):
                rank = partial(map, open_ranker(index, device))
        yield DevicePool(request, partial(_run, index, map_over, rank), on_cores)


def open_ranker(index: Index, device: torch.device) -> Callable[[Batch], list[Ranked]]:
    request, model = index.request, Model.open(index.request.model)
    segments = [
        searcher.segment for _, searcher in open_shards(index.shards, model, request.method)
    ]
    rules = rules_of(model, request.ranker, request.at, device)
    return partial(_rank, DeviceRanker(layout_of(index).ads(segments), rules, device))


def rules_of(model: Model, ranker: str, at: int | None, device: torch.device) -> Rules:
    reach = least_cosine(model.card.radius_km)
    if ranker not in HEADS:
        return Rules(reach, at, FirstTier.rank_term, None)
    name, column = HEADS[ranker]
    network = TorchGraph(onnx.load(model.network_file(name)), device)
    head = Head(network, network.widest, column, model.signature.pair_features)
    return Rules(reach, at, model.rank_terms[name][column], head)


def _rank(ranker: DeviceRanker, batch: Batch) -> list[Ranked]:
    chunks, top, penalties, folds_copies = batch
    ranked = Ranked.empty(top)
    if given := [each for each in chunks if each]:
        ranked = ranker.rank(SeekerRows.joined(given), top, penalties, folds_copies)
    ends = accumulate((len(each or ()) for each in chunks), initial=0)
    return [ranked.take(slice(*span)) for span in pairwise(ends)]


def _run(
    index: Index, map_over: MapOver, rank: RankBatches, task: Task, chunks: Iterable[Chunk]
) -> Tables:
    """Three lazy steps, each of which keeps some work under way while the next one takes."""
    waiting, penalties = deque[tuple[Chunk, list[list[str]]]](), None
    if len(task.penalties):
        layout = layout_of(index)
        rows, is_open = layout.rows_of(task.penalties.ad_ids)
        penalties = np.zeros(len(layout.ad_ids), np.float32)
        penalties[rows[is_open]] = task.penalties.values[is_open]

    def noted() -> Iterator[Chunk]:
        for chunk in chunks:
            waiting.append((chunk, gpu_chunks.clicked_by(chunk)))
            yield chunk

    def batches() -> Iterator[Batch]:
        prepared = map_over(partial(gpu_chunks.prepare, index), noted())
        while some := [*islice(prepared, CHUNKS_PER_BATCH)]:
            more = max(len(own) for _, clicked in waiting for own in clicked)
            yield Batch(some, min(task.top + more, CANDIDATES), penalties, task.folds_copies)

    def answers() -> Iterator[Answer]:
        for batch in rank(batches()):
            yield from (gpu_chunks.answer_of(*waiting.popleft(), ranked) for ranked in batch)

    return map_over(partial(gpu_chunks.tabulate, index, task), answers())
