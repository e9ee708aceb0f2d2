"""What the benchmarks run on: simulated markets, with their models and shards.

Everything is built by `muse` commands with default settings, and kept for the next run.
"""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen
from typing import Self

import polars as pl

from muse_jobs import Ad, Seeker
from muse_jobs.cli.processes import run_muse, serving
from muse_jobs.schema.messages import to_message

TODAY = "2026-01-05"
_SAMPLE = 20_000
"""How many seekers and open ads a country's model learns from."""


@dataclass(frozen=True)
class Workload:
    model: Path
    data: Path
    shards: Path

    @classmethod
    def region(cls, work: Path, ads: int, seekers: int, taxonomy: Path | None = None) -> Self:
        data = region_data(work, ads, seekers)
        folder, options = (work / "coded", ("--taxonomy", taxonomy)) if taxonomy else (work, ())
        return cls._sharded(_built(folder / "model", "train", data, *options), data, folder=folder)

    @classmethod
    def country(cls, work: Path, ads: int, seekers: int, regions: int) -> Self:
        """A seed fixes the towns and trades, so a model of a smaller market fits a larger one."""
        folder = work / "country"
        sample = _simulate(folder / "sample", min(ads, _SAMPLE), min(seekers, _SAMPLE), regions)
        model = _built(folder / "model", "train", sample)
        return cls._sharded(model, _simulate(folder / "data", ads, seekers, regions, "--weeks", 1))

    def grown(self, ads: int) -> Self:
        """The same region and model, with this many ads in one shard."""
        folder = self.data.parent / f"ads-{ads}"
        data = _simulate(folder / "data", ads, self.count("seekers"), 1, "--weeks", 1)
        return self._sharded(self.model, data, "--max-ads", ads)

    @classmethod
    def _sharded(
        cls, model: Path, data: Path, *options: object, folder: Path | None = None
    ) -> Self:
        ads = "--ads", data / "open_ads.parquet", "--at", TODAY
        return cls(
            model, data, _built((folder or data.parent) / "shards", "shard", model, *ads, *options)
        )

    @property
    def ads_file(self) -> Path:
        return self.data / "open_ads.parquet"

    @property
    def seekers_file(self) -> Path:
        return self.data / "seekers.parquet"

    def more_seekers(self, count: int) -> Path:
        """A table of that many distinct seekers, in the one region."""
        out = self.data.parent / f"seekers-{count}"
        return _simulate(out, 1_000, count, 1, "--weeks", 1) / "seekers.parquet"

    def served(self, *options: object) -> AbstractContextManager[tuple[Popen[str], str]]:
        return serving(*self.serve_arguments, *options)

    @property
    def serve_arguments(self) -> tuple[object, ...]:
        """Of a cluster that reranks with MUSE.2, whatever the model would choose."""
        return self.model, self.shards, "--tier=2", "--at", TODAY

    def count(self, table: str = "open_ads") -> int:
        return pl.scan_parquet(self.data / f"{table}.parquet").select(pl.len()).collect().item()

    def open_ads(self) -> list[Ad]:
        rows = pl.read_parquet(self.ads_file).sample(fraction=1, shuffle=True, seed=0)
        return [to_message(Ad, row) for row in rows.iter_rows(named=True)]

    def seekers(self) -> Iterator[Seeker]:
        for chunk in pl.scan_parquet(self.seekers_file).collect_batches(chunk_size=10_000):
            yield from (to_message(Seeker, row) for row in chunk.iter_rows(named=True))


def region_data(work: Path, ads: int, seekers: int) -> Path:
    return _simulate(work / "data", ads, seekers, regions=1)


def paper_data(work: Path) -> Path:
    """As many seekers and open ads as the paper trains on."""
    return _simulate(work / "paper", 370_000, 1_200_000, regions=5)


def build_seconds(out: Path) -> float:
    """How long it took to build, in this run or an earlier one."""
    return float(_timing_of(out).read_text())


def note_built(out: Path, started: float) -> None:
    _timing_of(out).write_text(f"{time.monotonic() - started:.1f}\n")


def _simulate(out: Path, ads: int, seekers: int, regions: int, *options: object) -> Path:
    size = "--seekers", seekers, "--ads", ads, "--regions", regions
    return _built(out, "simulate", *size, "--today", TODAY, *options)


def _built(out: Path, *command: object) -> Path:
    if not out.exists():
        started = time.monotonic()
        run_muse(*command, "--out", out)
        note_built(out, started)
    return out


def _timing_of(out: Path) -> Path:
    return out.with_name(f"{out.name}.seconds")
