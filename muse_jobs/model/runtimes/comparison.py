"""A runtime beside ONNX Runtime on one core: how far its answers differ, and how long they take."""

import timeit
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from muse_jobs.errors import InvalidInputError
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import MAX_BATCH, Runtime
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.model.runtimes.samples import sample_inputs
from muse_jobs.model.signature import RERANKERS, TITLE_ENCODER
from muse_jobs.numeric.arrays import Array

_BATCH_SIZES = (1, 8, 64)
_TOLERANCE = 2e-3
"""Leaves room for TF32, which a Triton on a card since Ampere uses for float32 products."""
_LOW_PRECISION_TOLERANCE = 2e-2


@dataclass(frozen=True)
class Trial:
    calls: int
    batch_sizes: Sequence[int] | None = None
    tolerance: float | None = None
    """For every network. By default, each has its own."""

    def __post_init__(self) -> None:
        if not all(1 <= rows <= MAX_BATCH for rows in self.batch_sizes or ()):
            raise InvalidInputError(f"--batch must be from 1 to {MAX_BATCH}")


@dataclass(frozen=True)
class Comparison:
    network: str
    rows: int
    difference: float
    tolerance: float
    milliseconds: float
    cpu_milliseconds: float

    @property
    def passed(self) -> bool:
        return self.difference <= self.tolerance


def compare(model: Model, runtime: Runtime, trial: Trial) -> Iterator[Comparison]:
    """Each network at each batch size."""
    with closing(EmbeddedRuntime(model)) as reference:
        for network in model.networks:
            allowed = _tolerance(model, network) if trial.tolerance is None else trial.tolerance
            for rows in trial.batch_sizes or _BATCH_SIZES:
                inputs = sample_inputs(model, network, rows)
                run = partial(runtime.run, network, inputs)
                run_on_cpu = partial(reference.run, network, inputs)
                gap = difference(run(), run_on_cpu())  # These calls are the warm-up too.
                times = (median_milliseconds(each, trial.calls) for each in (run, run_on_cpu))
                yield Comparison(network, rows, gap, allowed, *times)


def difference(found: Mapping[str, Array], expected: Mapping[str, Array]) -> float:
    """The largest error in any output, as a share of that output's largest value."""
    shares = []
    for name, wanted in expected.items():
        if name not in found or found[name].shape != wanted.shape:
            return np.inf
        shares.append(np.abs(found[name] - wanted).max() / max(np.abs(wanted).max(), 1e-6))
    return float(np.nan_to_num(np.max(shares), nan=np.inf, posinf=np.inf))


def median_milliseconds(call: Callable[[], object], calls: int) -> float:
    return 1_000 * float(np.median(timeit.repeat(call, number=1, repeat=calls)))


def table_of(comparisons: Sequence[Comparison], devices: Mapping[str, str]) -> str:
    header = f"{'network':<15}{'device':<12}{'batch':>5}{'ms':>9}{'one core':>10}{'difference':>12}"
    lines = (
        f"{each.network:<15}{devices[each.network]:<12}{each.rows:>5}{each.milliseconds:>9.2f}"
        f"{each.cpu_milliseconds:>10.2f}{each.difference:>12.1e}"
        + ("" if each.passed else f"  FAILED: over {each.tolerance:g}")
        for each in comparisons
    )
    return "\n".join([header, *lines])


def _tolerance(model: Model, network: str) -> float:
    low = network == TITLE_ENCODER or (model.card.half_precision and network in RERANKERS)
    return _LOW_PRECISION_TOLERANCE if low else _TOLERANCE
