"""Shards on disk: a folder with one immutable, memory-mapped snapshot for each."""

import dataclasses
import hashlib
import re
import tempfile
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
import polars as pl
from pydantic import BaseModel
from scipy.sparse import csr_array

from muse_jobs.errors import InvalidInputError
from muse_jobs.index import planner
from muse_jobs.index.conversion import with_category_keys
from muse_jobs.index.hnsw import HnswIndex
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.partitioning import Layout
from muse_jobs.index.penalties import NO_PENALTIES, Penalties
from muse_jobs.index.routing import Coverage
from muse_jobs.index.searcher import CANDIDATES, Searcher
from muse_jobs.index.segment import Segment
from muse_jobs.io.manifest import read_manifest, write_manifest
from muse_jobs.model.folder import Model
from muse_jobs.schema.stored_names import stored_name

ADS_FILE = "ads.parquet"
_PRICES, _PRICES_KIND = "prices", "price list"
_EXPIRED = "expired"
_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


class SnapshotCard(BaseModel, frozen=True):
    model_id: str
    origin: LogOffset
    graph_overfetch: float | None
    """`None` where there is no graph, or it could not reach the target recall."""
    graph_recall: float | None
    has_category_keys: bool = False
    """False in format 1, whose segments are converted as they load."""


class ShardEntry(BaseModel, frozen=True):
    folder: str
    ads: int
    coverage: Coverage


class PenaltyCard(BaseModel, frozen=True):
    ranker: str
    """Prices are in the units of this ranker's scores, so no other bears them."""
    spread: float
    digest: str
    """So that the same shards with other prices are another release."""


class _ExpiredCard(BaseModel, frozen=True):
    ads: int


class ShardList(BaseModel, frozen=True):
    model_id: str
    origin: LogOffset
    layout: Layout
    shards: dict[str, ShardEntry]
    prices: PenaltyCard | None = None

    @property
    def release_id(self) -> str:
        """A release is one model with one set of shards.

        Catalogues record it, so it must not depend on fields that an older manifest lacks.
        """
        return hashlib.sha256(self.model_dump_json(exclude_unset=True).encode()).hexdigest()[:12]


def folder_name(number: int, shard: str) -> str:
    """A region's name is user text, so only its plain letters reach the file system."""
    return f"{number:03d}-{re.sub(r'[^a-z0-9]+', '-', shard.lower()).strip('-')[:40]}".rstrip("-")


def write_snapshot(
    folder: Path, card: SnapshotCard, segment: Segment, graph: HnswIndex | None
) -> None:
    """Adds to `folder`, which holds the raw ads already, and seals it."""
    _save(segment, folder, "segment")
    if graph:
        graph.save(folder)
    write_manifest(folder, "snapshot", card.model_copy(update={"has_category_keys": True}))


def write_shard_list(folder: Path, listing: ShardList) -> None:
    write_manifest(folder, "shards", listing, nested=False)


def add_penalties(folder: Path, listing: ShardList, card: PenaltyCard, prices: Penalties) -> None:
    """To shards that are not yet published. Every shard reads the one table."""
    (folder / _PRICES).mkdir()
    _save(prices, folder / _PRICES, _PRICES)
    write_manifest(folder / _PRICES, _PRICES_KIND, card)
    write_shard_list(folder, listing.model_copy(update={"prices": card}))


def open_penalties(folder: Path, listing: ShardList, ranker: str) -> Penalties:
    if listing.prices is None or listing.prices.ranker != ranker:
        return NO_PENALTIES
    read_manifest(folder / _PRICES, _PRICES_KIND, PenaltyCard)
    return _load(Penalties, folder / _PRICES, _PRICES)


def write_expired_ads(folder: Path, ads: pl.DataFrame) -> None:
    """The rows of a file that its shards leave out, so that a sync still gets the whole file."""
    if len(ads):
        (folder / _EXPIRED).mkdir()
        ads.write_parquet(folder / _EXPIRED / ADS_FILE)
        write_manifest(folder / _EXPIRED, _EXPIRED, _ExpiredCard(ads=len(ads)))


def read_source_file(folder: Path, listing: ShardList) -> pl.DataFrame:
    """The ads of the file that the shards were built from."""
    verify_snapshots(folder, listing)
    parts = [entry.folder for entry in listing.shards.values()]
    if (folder / _EXPIRED).exists():
        read_manifest(folder / _EXPIRED, _EXPIRED, _ExpiredCard)
        parts.append(_EXPIRED)
    return pl.read_parquet([folder / part / ADS_FILE for part in parts], glob=False)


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
    if listing.prices:
        open_penalties(folder, listing, listing.prices.ranker)


def read_snapshot_card(folder: Path) -> SnapshotCard:
    return read_manifest(folder, "snapshot", SnapshotCard)


def open_snapshot(folder: Path, model: Model, method: SearchMethod) -> Searcher:
    card = read_snapshot_card(folder)
    overfetch, segment = card.graph_overfetch, _load(Segment, folder, "segment")
    if not card.has_category_keys:
        stored, segment = segment, with_category_keys(segment, folder / ADS_FILE, model)
        if segment.vectors is not stored.vectors:  # The graph's recall was measured on those.
            overfetch = None
    # hnswlib reads a graph into private memory, so leave on disk one that no query would take.
    wanted = overfetch and planner.takes_graph(method, len(segment), int(CANDIDATES * overfetch))
    graph = HnswIndex.load(folder) if wanted else None
    return Searcher(segment, model.card.radius_km, graph, overfetch or 1.0, method)


def memory_mapped(segment: Segment) -> Segment:
    """The same, in temporary files that are gone once the last query has let go of it."""
    with tempfile.TemporaryDirectory(prefix="muse-segment-") as folder:
        _save(dataclasses.replace(segment, sources=None), Path(folder), "segment")
        return dataclasses.replace(_load(Segment, Path(folder), "segment"), sources=segment.sources)


def _save(value: Any, folder: Path, name: str) -> None:
    """One .npy file for each array in a nest of dataclasses."""
    if isinstance(value, csr_array):
        parts = {part: getattr(value, part) for part in _SPARSE_PARTS}
    elif dataclasses.is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    else:
        np.save(folder / f"{name}.npy", value, allow_pickle=False)
        return
    for part, inner in parts.items():
        if inner is not None:
            _save(inner, folder, f"{name}.{stored_name(part)}")


def _load(kind: Any, folder: Path, name: str) -> Any:
    if kind is csr_array:
        *arrays, shape = (_load(None, folder, f"{name}.{part}") for part in _SPARSE_PARTS)
        return csr_array(tuple(arrays), shape=tuple(shape))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        types = get_type_hints(kind)
        parts = (field.name for field in dataclasses.fields(kind) if field.default is not None)
        return kind(
            **{part: _load(types[part], folder, f"{name}.{stored_name(part)}") for part in parts}
        )
    # A plain view: the memmap subclass slows every operation on it.
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
