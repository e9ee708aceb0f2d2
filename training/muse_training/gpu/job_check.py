"""Compares the batch job on a device with the usual pipeline on every core, and times both."""

import time
from collections.abc import Hashable
from dataclasses import dataclass

import polars as pl
import torch

from muse_jobs.model.folder import Model
from muse_training.batch.gpu import on_device
from muse_training.batch.seekers import Seekers
from muse_training.batch.workers import Pool, Request
from muse_training.gpu.agreement import HALF_PRECISION_TOLERANCE, TOP, Agreement

_RANKER = "muse2"
"""It takes every step, whichever ranker the model chose."""
_MOST_COMPARED = 32_768


@dataclass(frozen=True)
class JobCheck:
    agreement: Agreement
    start_seconds: float
    """To start the workers, index the ads and copy them to the device."""
    rate: float
    cpu_rate: float
    """Both are seekers a second, from rows to tables of matches."""

    @property
    def passed(self) -> bool:
        return self.agreement.passed


def check_job(
    model: Model, seekers: pl.DataFrame, ads: pl.DataFrame, device: torch.device, cores: int | None
) -> JobCheck:
    start, compared = time.perf_counter(), seekers.head(_MOST_COMPARED)
    with on_device(Request(model.folder, _RANKER, TOP), device, None, None, ads, cores) as pool:
        start_seconds = time.perf_counter() - start
        # The first pass of each loads its code, and opens the model and the shards in each worker.
        found, expected = (_scores(_ranked(each, compared)) for each in (pool, pool.on_cores))
        rates = _rate(pool, seekers), _rate(pool.on_cores, compared)
    tolerance = HALF_PRECISION_TOLERANCE if model.card.half_precision else None
    return JobCheck(Agreement.of(found, expected, tolerance), start_seconds, *rates)


def table_of(check: JobCheck) -> str:
    return (
        f"{check.start_seconds:.1f} s to index the ads, then {check.rate:,.0f} seekers a second, "
        f"and {check.cpu_rate:,.0f} on the cores alone\n{check.agreement}"
    )


def _ranked(pool: Pool, seekers: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(pool.rank(Seekers.of_frame(seekers), "Ranking", TOP, folds_copies=True))


def _rate(pool: Pool, seekers: pl.DataFrame) -> float:
    start = time.perf_counter()
    _ranked(pool, seekers)
    return len(seekers) / (time.perf_counter() - start)


def _scores(matches: pl.DataFrame) -> dict[Hashable, float]:
    pairs = matches.select("seeker_id", "ad_id").iter_rows()
    return dict(zip(pairs, matches["score"], strict=True))
