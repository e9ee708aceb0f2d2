"""Where the ads of some shards came from: a file, or a point in a catalogue's log."""

import hashlib
import time
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from muse_jobs.schema.columns import DEFAULT_SOURCE

if TYPE_CHECKING:
    import polars as pl

ORIGIN_FILE = "origin.json"


class AdsFile(BaseModel, frozen=True):
    """Times are microseconds since 1970. Shards in format 1 record neither, and so are oldest."""

    source: str = DEFAULT_SOURCE
    modified: int = 0
    read: int = 0


class LogOffset(BaseModel, frozen=True):
    catalogue_id: str | None = None
    """`None` for the ads of a file."""
    position: int = 1
    stamp: str
    """Tells a write from another that took its position after a restore; or a file's digest."""
    file: AdsFile = AdsFile()


def origin_of_file(
    ads: "pl.DataFrame", path: Path | None = None, source: str = DEFAULT_SOURCE
) -> LogOffset:
    """`path` is where `ads` were just read. Without it they count as written now."""
    digest, now = hashlib.sha256(), time.time_ns()
    for rows in ads["ad_id"].arg_sort().to_frame().iter_slices():
        digest.update(ads[rows.to_series()].write_ndjson().encode())
    # A file from a machine whose clock runs ahead must not outrank those that follow it.
    modified = min(path.stat().st_mtime_ns, now) if path else now
    file = AdsFile(source=source, modified=modified // 1_000, read=now // 1_000)
    return LogOffset(stamp=digest.hexdigest()[:32], file=file)
