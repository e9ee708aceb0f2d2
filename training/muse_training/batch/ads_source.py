"""The ads that `muse shard` indexes, from a file or from a catalogue."""

import os
import tempfile
from pathlib import Path

import polars as pl

from muse_jobs.cli.options import DATABASE_VARIABLE
from muse_jobs.cli.processes import run_muse
from muse_jobs.errors import InvalidInputError
from muse_jobs.index.log_offset import LOG_OFFSET_FILE, LogOffset
from muse_jobs.index.snapshot import ADS_FILE
from muse_jobs.io.tables.reading import check_table
from muse_jobs.schema.columns import ADS, DEFAULT_SOURCE
from muse_training.batch.spilled_ads import SpilledAds

_ROWS_PER_CHUNK = 16_384


def read_ads(path: Path | None, database: str | None, source: str, into: SpilledAds) -> LogOffset:
    """If the catalogue is named only by the environment, a file takes precedence."""
    if path and database == os.environ.get(DATABASE_VARIABLE):
        if (path / LOG_OFFSET_FILE).is_file():
            return _read_dump(path, into)
        check_table(path, ADS, into.append)
        return LogOffset.of_parts(into.by_id(), path, source)
    if path or not database:
        raise InvalidInputError("give --ads or --database, and not both")
    if source != DEFAULT_SOURCE:
        raise InvalidInputError("--source names the sender of --ads, and is not for --database")
    with tempfile.TemporaryDirectory() as scratch:
        dump = Path(scratch) / "dump"
        # The servers decide which ads have lapsed, since a sync can renew them.
        command = "catalogue", "dump", "--only-ads", "--open-days=0", "--out", dump
        run_muse(*command, environment={DATABASE_VARIABLE: database})
        return _read_dump(dump, into)


def _read_dump(dump: Path, into: SpilledAds) -> LogOffset:
    """The catalogue's ads were translated and checked on their way in."""
    ads = pl.scan_parquet(dump / ADS_FILE, glob=False)
    if not ads.select(pl.len()).collect().item():
        raise InvalidInputError("the catalogue has no ads")
    for chunk in ads.collect_batches(chunk_size=_ROWS_PER_CHUNK):
        into.append(chunk)
    return LogOffset.model_validate_json((dump / LOG_OFFSET_FILE).read_bytes())
