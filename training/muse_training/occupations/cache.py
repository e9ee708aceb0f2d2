"""What is slow to make and safe to delete: exported encoders, and the vectors of labels."""

import contextlib
import hashlib
import shutil
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from muse_jobs.cli.processes import usable_cores
from muse_jobs.cli.progress import progress_bar
from muse_jobs.environment import cache_home
from muse_jobs.errors import InvalidInputError, first_line
from muse_jobs.io.files import written_aside
from muse_jobs.io.manifest import read_manifest, write_manifest
from muse_jobs.model.runtimes.embedded import OnnxNetwork
from muse_jobs.numeric.arrays import Floats
from muse_jobs.text.encoder import NETWORK_FILE, TextEncoder

_RECIPE = 3
"""Raise it when an export or a fit changes, so that older entries are not used."""
_LABELS_PER_FILE = 10_000
_DAYS_KEPT = 14


def cache_key(*parts: object) -> str:
    return hashlib.sha256(repr((_RECIPE, *parts)).encode()).hexdigest()[:16]


def cached_folder(folder: Path, build: Callable[[Path], None]) -> Path:
    if not folder.is_dir():
        try:
            with written_aside(folder) as draft:
                draft.mkdir()
                build(draft)
        except OSError:
            if not folder.is_dir():  # Else another process has just built the same.
                raise
    with contextlib.suppress(OSError):  # The cache may be read-only.
        folder.touch()
    return folder


def forget_unused(parent: Path) -> None:
    """A service that learns from its ads fits a new matcher each time that it trains."""
    for entry in parent.iterdir():
        with contextlib.suppress(OSError):
            if time.time() - entry.stat().st_mtime > _DAYS_KEPT * 86_400:
                shutil.rmtree(entry)


class _EncoderCard(BaseModel):
    name: str


@dataclass(frozen=True)
class CachedEncoder:
    folder: Path

    @classmethod
    def of(cls, name: str, *, download: bool = True) -> Self:
        """`name` is a Hugging Face model or a folder. A folder's files are part of the key."""
        files = sorted(path for path in Path(name).rglob("*") if path.is_file())
        versions = [(str(path.resolve()), path.stat().st_mtime_ns) for path in files]

        def export(draft: Path) -> None:
            with progress_bar(f"Exporting {name}"):
                from muse_training.occupations.encoder_export import export_encoder

                try:
                    export_encoder(name, draft, download=download)
                except Exception as error:  # Each library involved raises errors of its own.
                    fetch = "" if download else "download=True fetches it, and "
                    raise InvalidInputError(
                        f"the encoder {name} cannot be loaded: {first_line(error)} "
                        f"({fetch}--matcher lexical needs no encoder)"
                    ) from error
            write_manifest(draft, "cached encoder", _EncoderCard(name=name))

        folder = cached_folder(cache_home() / "encoders" / cache_key(versions or name), export)
        read_manifest(folder, "cached encoder", _EncoderCard)
        return cls(folder)

    @cached_property
    def text_encoder(self) -> TextEncoder:
        """It encodes on every core."""
        encoder = TextEncoder.open(self.folder, OnnxNetwork(self.folder / NETWORK_FILE))
        return replace(encoder, threads=ThreadPoolExecutor(usable_cores()))

    def label_vectors(self, labels: Sequence[str]) -> Floats:
        """A new release of a taxonomy, or an interrupted run, pays only for labels not yet seen."""
        store = cache_home() / "labels" / self.folder.name
        wanted = pl.Series("label", labels)
        parts = [
            pl.scan_parquet(path).filter(pl.col("label").is_in(wanted.implode())).collect()
            for path in store.glob("*.parquet")
        ]
        missing = sorted(set(labels).difference(*(part["label"] for part in parts)), key=len)
        with progress_bar("Encoding labels", len(missing)) as advance:
            for start in range(0, len(missing), _LABELS_PER_FILE):
                texts = missing[start : start + _LABELS_PER_FILE]
                vectors = self.text_encoder.encode(texts, advance)
                parts.append(pl.DataFrame({"label": texts, "vector": vectors}))
                with written_aside(store / f"{cache_key(texts)}.parquet") as draft:
                    parts[-1].write_parquet(draft, compression="uncompressed")
        found = wanted.to_frame().join(
            pl.concat(parts).unique("label"), "label", maintain_order="left"
        )
        return np.array(found["vector"].to_numpy(), np.float32)
