"""Ads that wait on disk, so that no process holds more of them than one shard's."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

_ROW = "row among the ads"
_OUTLINE = "^(ad_id|place|latitude|longitude|remote|region|opens|closes)$"
_BYTES_PER_FILE = 32 * 2**20


class SpilledAds:
    """Keeps in memory only an outline: the columns that say which shard an ad goes to, if any."""

    def __init__(self, folder: Path) -> None:
        self._paths = (folder / f"{number}.arrow" for number in count())
        self._files: list[tuple[Path, int]] = []
        """Each with its number of rows."""
        self._waiting: list[pl.DataFrame] = []
        self._outlines: list[pl.DataFrame] = []

    def append(self, ads: pl.DataFrame) -> None:
        self._outlines.append(ads.select(pl.col(_OUTLINE)))
        self._waiting.append(ads)
        if sum(each.estimated_size() for each in self._waiting) >= _BYTES_PER_FILE:
            self._flush()

    def outline(self) -> pl.DataFrame:
        return pl.concat(self._outlines).with_row_index(_ROW)

    def whole(self, parts: Sequence[pl.DataFrame]) -> list[pl.LazyFrame]:
        """For each of some disjoint parts of the outline, its whole rows in the order appended."""
        self._flush()
        homes = np.full(sum(size for _, size in self._files), -1, np.int32)
        for number, part in enumerate(parts):
            homes[part[_ROW].to_numpy()] = number
        paths, start = [list[Path]() for _ in parts], 0
        for file, size in self._files:
            own, start = homes[start : start + size], start + size
            if numbers := np.unique(own[own >= 0]).tolist():
                ads = _scan([file]).collect()
                for number in numbers:
                    paths[number].append(self._write(ads.filter(own == number)))
        return [*map(_scan, paths)]

    def by_id(self) -> Iterator[pl.DataFrame]:
        """All the ads, in frames whose ids follow those of the frame before."""
        self._flush()
        ordered = self.outline().select("ad_id", _ROW).sort("ad_id")
        size = -(-len(ordered) // len(self._files))
        return (part.collect() for part in self.whole([*ordered.iter_slices(size)]))

    def _flush(self) -> None:
        if self._waiting:
            ads, self._waiting = pl.concat(self._waiting), []
            self._files.append((self._write(ads), len(ads)))

    def _write(self, ads: pl.DataFrame) -> Path:
        # Through a file of Python's, a full disk is an `OSError`.
        with (path := next(self._paths)).open("wb") as file:
            ads.write_ipc(file, compression="lz4")
        return path


def _scan(paths: list[Path]) -> pl.LazyFrame:
    return pl.scan_ipc(paths, glob=False, hive_partitioning=False)
