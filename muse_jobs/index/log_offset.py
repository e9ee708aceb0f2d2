"""Where the ads of some shards came from: an offset in a catalogue's log, or a file."""

import hashlib
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel

from muse_jobs.schema.columns import DEFAULT_SOURCE
from muse_jobs.schema.stored_names import StoredRecord

if TYPE_CHECKING:
    import polars as pl

LOG_OFFSET_FILE = "origin.json"


class AdsFile(BaseModel, frozen=True):
    """Times are microseconds since 1970. Shards in format 1 record neither, and so are oldest."""

    source: str = DEFAULT_SOURCE
    modified: int = 0
    read: int = 0


class LogOffset(StoredRecord, frozen=True):
    catalogue_id: str | None = None
    """`None` for the ads of a file."""
    position: int = 1
    epoch: str
    """Random for each write, since a restored log reuses positions. For a file, its digest."""
    file: AdsFile = AdsFile()

    @classmethod
    def of_file(
        cls, ads: "pl.DataFrame", path: Path | None = None, source: str = DEFAULT_SOURCE
    ) -> Self:
        """`path` is where `ads` were just read. Without it they count as written now."""
        return cls.of_parts([ads], path, source)

    @classmethod
    def of_parts(cls, parts: Iterable["pl.DataFrame"], path: Path | None, source: str) -> Self:
        """The same, for a file in parts. The ids of each must follow those of the one before."""
        digest, now = hashlib.sha256(), time.time_ns()
        for ads in parts:
            for rows in ads["ad_id"].arg_sort().to_frame().iter_slices():
                digest.update(ads[rows.to_series()].write_ndjson().encode())
        # A file from a machine whose clock runs ahead must not outrank those that follow it.
        modified = min(path.stat().st_mtime_ns, now) if path else now
        file = AdsFile(source=source, modified=modified // 1_000, read=now // 1_000)
        return cls(epoch=digest.hexdigest()[:32], file=file)
