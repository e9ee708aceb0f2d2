"""What the benchmarks run on: one simulated region, with its model and its shards."""

from pathlib import Path

import polars as pl

from muse_jobs import Ad, Seeker
from muse_jobs.processes import run_muse
from muse_jobs.tables.messages import to_message

TODAY = "2026-01-05"


def build_workload(folder: Path, ads: int, seekers: int) -> None:
    """With default settings. Parts that `folder` already has are kept."""
    data, model, shards = folder / "data", folder / "model", folder / "shards"
    size = "--seekers", seekers, "--ads", ads, "--regions", 1, "--today", TODAY
    for out, *step in (
        (data, "simulate", *size),
        (model, "train", data),
        (shards, "shard", model, "--ads", data / "open_ads.parquet"),
    ):
        if not Path(str(out)).exists():
            run_muse(*step, "--out", out)


def count_open_ads(folder: Path) -> int:
    return pl.scan_parquet(folder / "data/open_ads.parquet").select(pl.len()).collect().item()


def open_ads(folder: Path) -> list[Ad]:
    rows = pl.read_parquet(folder / "data/open_ads.parquet").sample(
        fraction=1, shuffle=True, seed=0
    )
    return [to_message(Ad, row) for row in rows.iter_rows(named=True)]


def first_seekers(folder: Path, count: int) -> list[Seeker]:
    rows = pl.read_parquet(folder / "data/seekers.parquet", n_rows=count)
    return [to_message(Seeker, row) for row in rows.iter_rows(named=True)]
