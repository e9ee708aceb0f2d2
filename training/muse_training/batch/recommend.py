"""A batch job: seekers ranked in chunks against ads, for the commands and for the Python API."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from muse_jobs.io.tables.dataset import DatasetSource
from muse_jobs.io.tables.opening import TableSource
from muse_jobs.io.tables.reading import read_table
from muse_jobs.model.folder import Model
from muse_jobs.model.reading import reading_for
from muse_jobs.places.frames import located
from muse_jobs.ranking.exposure import NO_PENALTIES
from muse_jobs.schema.columns import ADS
from muse_training.batch.exposure.demand import predict_demand
from muse_training.batch.recommend_seekers import best_seekers
from muse_training.batch.seekers import Seekers
from muse_training.batch.workers import Pool, Request, Workers, on_cpu
from muse_training.datasets.open_ads import unexpired


@dataclass(frozen=True)
class Job:
    pool: Pool
    seekers: Seekers
    ads: pl.DataFrame

    def recommend(
        self,
        spread: float = 0.0,
        keep_copies: bool = False,
        log: Callable[[str], None] = lambda line: None,
    ) -> Iterator[pl.DataFrame]:
        """The matches of one chunk of seekers after another, so that a large file can stream."""
        penalties = NO_PENALTIES
        if spread:
            fitted = predict_demand(self.pool, self.seekers, self.ads).fit_penalties(spread)
            penalties = fitted.penalties
            log(fitted.description)
        return self.pool.rank(
            self.seekers,
            "Recommending",
            self.pool.request.top,
            penalties,
            folds_copies=not keep_copies,
        )

    def recommend_seekers(self) -> pl.DataFrame:
        return best_seekers(self.pool, self.seekers, self.ads)


def workers_for(
    request: Request, gpu: bool, address: str | None, scratch: Path | None, cores: int = 1
) -> Workers:
    """With no `address` and no GPU, the job uses as many of `cores` as it is large enough for."""
    if gpu:
        from muse_training.batch.gpu import on_gpu  # It imports torch, which takes seconds.

        return on_gpu(request, address, scratch)
    return partial(on_cpu, request, address, scratch, cores)


@contextmanager
def open_job(
    model: Model,
    workers: Workers,
    at: int | None,
    seekers: TableSource,
    ads: TableSource,
    history: DatasetSource | None,
) -> Iterator[Job]:
    """Checks every table before it starts the workers and indexes the ads."""
    with reading_for(model):
        rows = located(unexpired(at, read_table(ads, ADS)), model.gazetteer)
        everyone = Seekers.checked(seekers, history, at, model)
        with workers(rows, everyone.count) as pool:
            yield Job(pool, everyone, rows)
