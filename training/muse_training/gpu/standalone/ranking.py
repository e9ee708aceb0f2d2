"""The device's share of the batch job, timed on random arrays.

The usual pipeline cannot be imported here. The answers are compared with those of the same code on
the CPU, in other blocks and with ONNX Runtime's reranker; the tests hold that to the pipeline.
"""

import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from muse_jobs.numeric.arrays import Array
from muse_training.batch.device.arrays import Ranked
from muse_training.batch.device.graph import TorchGraph
from muse_training.batch.device.ranker import DeviceRanker, Rules
from muse_training.batch.device.reranking import Head
from muse_training.gpu.agreement import TOP, Agreement
from muse_training.gpu.standalone import synthetic
from muse_training.gpu.standalone.networks import on_cpu

_SEEKERS_PER_BATCH, _COMPARED = 8_192, 256


def check_ranking(
    ad_count: int,
    seeker_count: int,
    pair_features: tuple[str, ...],
    device: torch.device,
    log: Callable[[str], None],
) -> bool:
    log(
        f"{ad_count:,} ads of {synthetic.WORDS_PER_AD} words, {seeker_count:,} seekers with history"
    )
    ads, seekers = synthetic.ads(ad_count), synthetic.seekers(seeker_count, ad_count)
    network = synthetic.reranker(len(pair_features))
    graph = TorchGraph(network, device)
    head = Head(graph, graph.widest, 0, pair_features)
    rank_term = (-np.log1p(np.arange(synthetic.CANDIDATES)) / 20).astype(np.float32)
    rules = Rules(synthetic.LEAST_COSINE, synthetic.DAY, rank_term, head)
    rank = partial(DeviceRanker(ads, rules, device).rank, top=TOP, folds_copies=True)
    rank(seekers[:_COMPARED])  # CUDA loads each kernel when it is first used.

    start, starts = time.perf_counter(), range(0, seeker_count, _SEEKERS_PER_BATCH)
    found = [rank(seekers[first : first + _SEEKERS_PER_BATCH]) for first in starts]
    log(f"{seeker_count / (time.perf_counter() - start):,.0f} seekers a second, copies included")
    if device.type == "cuda":
        log(f"{torch.cuda.max_memory_allocated(device) / 1e9:.1f} GB of the GPU's memory at most")

    del rank
    rules = replace(rules, head=replace(head, network=partial(_with_arrays, on_cpu(network))))
    reference = DeviceRanker(ads, rules, torch.device("cpu"))
    expected = reference.rank(seekers[:_COMPARED], TOP, folds_copies=True)
    agreement = Agreement.of(_scores(found[0].take(slice(_COMPARED))), _scores(expected))
    log(str(agreement))
    return agreement.passed


def _with_arrays(
    network: Callable[[Mapping[str, Array]], Mapping[str, Array]], inputs: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    outputs = network({name: tensor.numpy() for name, tensor in inputs.items()})
    return {name: torch.from_numpy(array) for name, array in outputs.items()}


def _scores(ranked: Ranked) -> dict[Hashable, float]:
    return {
        (seeker, row): score
        for seeker, (rows, scores, length, _) in enumerate(zip(*ranked, strict=True))
        for row, score in zip(rows[:length].tolist(), scores[:length].tolist(), strict=True)
    }
