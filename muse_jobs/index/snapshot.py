"""Shards on disk: a folder with one immutable, memory-mapped snapshot for each.

- `manifest.json`: the model's id, the log offset or source file, the scan's cost and HNSW's recall.
- `ads.parquet`: the raw ads.
- `segment.*.npy`: vectors, reranker embeddings, filter columns, inferred skills and the text index.
- `graph.*`: the HNSW index, if the planner would use one.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, get_type_hints

import numpy as np
import polars as pl
from pydantic import BaseModel
from scipy.sparse import csr_array

from muse_jobs.errors import InvalidInputError
from muse_jobs.features.dense import with_current_fields
from muse_jobs.index.conversion import with_category_keys
from muse_jobs.index.hnsw import HnswIndex
from muse_jobs.index.indexed_skills import IndexedSkills
from muse_jobs.index.labels import Labels
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.partitioning import Partitioning
from muse_jobs.index.routing import Coverage
from muse_jobs.index.searcher import Searcher
from muse_jobs.index.segment import Segment
from muse_jobs.index.text_index import TextIndex
from muse_jobs.io.manifest import read_manifest, write_manifest
from muse_jobs.model.folder import Model
from muse_jobs.schema.stored_names import StoredRecord, stored_name

ADS_FILE = "ads.parquet"
_EXPIRED, _EXPIRED_FILE = "expired", "rows.parquet"
_OPTIONAL_PARTS = {
    "sources": Labels,
    "inferred_skills": IndexedSkills,
    "text": TextIndex,
    "fingerprints": None,
}
_FILTER_COLUMNS_SINCE_FORMAT_2 = "full_time", "groups", "licences", "experience", "education"
_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


class SnapshotCard(StoredRecord, frozen=True):
    model_id: str
    log_offset: LogOffset
    hnsw_overfetch: float | None
    """`None` if the snapshot has no HNSW index, or it could not reach the target recall."""
    hnsw_recall: float | None
    """`None` if no HNSW index was built."""
    scan_cost: float = 0.0
    """As the planner measured it, or 0 if it did not."""
    has_category_keys: bool = False
    """False in format 1, whose segments are converted as they load."""


class ShardEntry(BaseModel, frozen=True):
    folder: str
    ads: int
    coverage: Coverage


class PenaltyCard(BaseModel, frozen=True):
    """The manifest's entry for the congestion penalties of `muse_jobs.ranking.exposure`."""

    FOLDER: ClassVar[str] = "prices"
    KIND: ClassVar[str] = "price list"
    ranker: str
    """The penalties are in the units of this ranker's scores, so they apply to no other."""
    spread: float
    digest: str
    """Makes the same shards with other penalties another release."""


class _ExpiredCard(BaseModel, frozen=True):
    ads: int


class ShardList(StoredRecord, frozen=True):
    model_id: str
    log_offset: LogOffset
    partitioning: Partitioning
    shards: dict[str, ShardEntry]
    penalties: PenaltyCard | None = None

    @property
    def release_id(self) -> str:
        """A release is one model with one set of shards.

        Catalogues record this id, so it must not depend on fields that an older manifest lacks.
        """
        return hashlib.sha256(self.model_dump_json(exclude_unset=True).encode()).hexdigest()[:12]


def folder_name(number: int, shard: str) -> str:
    """A region's name is user text, so only its plain letters reach the file system."""
    return f"{number:03d}-{re.sub(r'[^a-z0-9]+', '-', shard.lower()).strip('-')[:40]}".rstrip("-")


def write_snapshot(
    folder: Path, ads: pl.DataFrame | None, searcher: Searcher, model_id: str, log_offset: LogOffset
) -> SnapshotCard:
    """A compaction has no `ads`, since the catalogue holds them."""
    folder.mkdir(exist_ok=True)  # Ray runs a task again if its worker dies.
    if ads is not None:
        ads.write_parquet(folder / ADS_FILE)
    save_arrays(searcher.segment, folder, "segment")
    if searcher.hnsw:
        searcher.hnsw.save(folder)
    card = SnapshotCard(
        model_id=model_id,
        log_offset=log_offset,
        hnsw_overfetch=searcher.overfetch if searcher.hnsw else None,
        hnsw_recall=searcher.hnsw_recall,
        scan_cost=searcher.scan_cost,
        has_category_keys=True,
    )
    write_manifest(folder, "snapshot", card)
    return card


def write_shard_list(folder: Path, listing: ShardList) -> None:
    write_manifest(folder, "shards", listing, nested=False)


def write_expired_ads(folder: Path, ads: pl.LazyFrame, count: int) -> None:
    """The rows of a file that its shards leave out, so that a sync still gets the whole file."""
    (folder / _EXPIRED).mkdir()
    ads.sink_parquet(folder / _EXPIRED / _EXPIRED_FILE)
    write_manifest(folder / _EXPIRED, _EXPIRED, _ExpiredCard(ads=count))


def read_source_file(folder: Path, listing: ShardList) -> pl.DataFrame:
    """The ads of the file that the shards were built from."""
    verify_snapshots(folder, listing)
    paths = [folder / entry.folder / ADS_FILE for entry in listing.shards.values()]
    if (folder / _EXPIRED).exists():
        read_manifest(folder / _EXPIRED, _EXPIRED, _ExpiredCard)
        paths.append(folder / _EXPIRED / _EXPIRED_FILE)
    return pl.read_parquet(paths, glob=False)


def read_shard_list(folder: Path) -> ShardList:
    return read_manifest(folder, "shards", ShardList)


def list_shards(folder: Path, model: Model) -> ShardList:
    listing = read_shard_list(folder)
    if listing.model_id != model.card.id:
        raise InvalidInputError(
            f"{folder}: built with model {listing.model_id}, not {model.card.id}; run `muse shard`"
        )
    return listing


def open_shards(
    folder: Path, model: Model, method: SearchMethod
) -> list[tuple[Coverage, Searcher]]:
    entries = list_shards(folder, model).shards.values()
    return [(each.coverage, open_snapshot(folder / each.folder, model, method)) for each in entries]


def verify_snapshots(folder: Path, listing: ShardList) -> None:
    for entry in listing.shards.values():
        read_snapshot_card(folder / entry.folder)
    if listing.penalties:
        read_manifest(folder / PenaltyCard.FOLDER, PenaltyCard.KIND, PenaltyCard)


def read_snapshot_card(folder: Path) -> SnapshotCard:
    return read_manifest(folder, "snapshot", SnapshotCard)


def open_snapshot(folder: Path, model: Model, method: SearchMethod) -> Searcher:
    """If `method` needs an HNSW index and the snapshot has none, one is built in memory."""
    card = read_snapshot_card(folder)
    segment = stored = _load_segment(folder, is_current=card.has_category_keys)
    if not card.has_category_keys:
        segment = with_category_keys(stored, folder / ADS_FILE, model)
    searcher = Searcher(segment, model.card.radius_km, method, scan_cost=card.scan_cost)
    # A stored index is valid only for the vectors that it was built on.
    if card.hnsw_recall is None or segment.vectors is not stored.vectors:
        return searcher.with_hnsw(model.calibration_queries)
    searcher = replace(searcher, overfetch=card.hnsw_overfetch or 1.0)
    searcher = searcher.measured(model.calibration_queries)
    # hnswlib reads an index into private memory, so leave on disk one that no query would use.
    if card.hnsw_overfetch and searcher.needs_hnsw:
        return replace(searcher, hnsw=HnswIndex.load(folder))
    return searcher


def _load_segment(folder: Path, *, is_current: bool = True) -> Segment:
    """A snapshot in format 1 lacks some columns, which `with_category_keys` then computes."""
    dense_name, filters = (f"segment.{stored_name(each)}" for each in ("dense", "filter_columns"))
    known = {dense_name: with_current_fields(load_arrays(None, folder, dense_name))}
    if not is_current:
        known |= {f"{filters}.{name}": np.empty(0) for name in _FILTER_COLUMNS_SINCE_FORMAT_2}
    optional = {
        name: load_arrays(kind, folder, f"segment.{name}")
        for name, kind in _OPTIONAL_PARTS.items()
        if any(folder.glob(f"segment.{name}.*"))
    }
    return replace(load_arrays(Segment, folder, "segment", known), **optional)


def save_arrays(value: Any, folder: Path, name: str) -> None:
    """One .npy file for each array in a nest of dataclasses."""
    if isinstance(value, csr_array):
        parts = {part: getattr(value, part) for part in _SPARSE_PARTS}
    elif is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
    else:
        np.save(folder / f"{name}.npy", value, allow_pickle=False)
        return
    for part, inner in parts.items():
        if inner is not None:
            save_arrays(inner, folder, f"{name}.{stored_name(part)}")


def load_arrays(kind: Any, folder: Path, name: str, known: Mapping[str, Any] | None = None) -> Any:
    """The arrays that are `known`, by name, are not read."""
    if known and name in known:
        return known[name]
    if kind is csr_array:
        *arrays, shape = (load_arrays(None, folder, f"{name}.{part}") for part in _SPARSE_PARTS)
        return csr_array(tuple(arrays), shape=tuple(shape))
    if isinstance(kind, type) and is_dataclass(kind):
        types, values = get_type_hints(kind), {}
        for part in (field.name for field in fields(kind) if field.default is not None):
            values[part] = load_arrays(types[part], folder, f"{name}.{stored_name(part)}", known)
        return kind(**values)
    # A plain view: the memmap subclass slows every operation on it.
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
