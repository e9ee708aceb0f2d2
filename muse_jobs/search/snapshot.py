"""Shards on disk: a folder with one immutable, memory-mapped snapshot for each."""

import dataclasses
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
from pydantic import BaseModel
from scipy.sparse import csr_array

from muse_jobs.errors import InvalidInputError
from muse_jobs.model.folder import Model
from muse_jobs.model.manifest import read_manifest, write_manifest
from muse_jobs.options import SearchMethod
from muse_jobs.search import planner
from muse_jobs.search.graph import Graph
from muse_jobs.search.routing import Coverage
from muse_jobs.search.segment import Segment
from muse_jobs.search.shard import CANDIDATES, Shard

ADS_FILE = "ads.parquet"
_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


class SnapshotCard(BaseModel, frozen=True):
    model_id: str
    coverage: Coverage
    graph_overfetch: float | None
    """`None` where there is no graph, or it could not reach the target recall."""
    graph_recall: float | None


class ShardEntry(BaseModel, frozen=True):
    name: str
    folder: str
    ads: int


class ShardList(BaseModel, frozen=True):
    model_id: str
    shards: list[ShardEntry]


def folder_name(number: int, shard: str) -> str:
    """A region's name is user text, so only its plain letters reach the file system."""
    return f"{number:03d}-{re.sub(r'[^a-z0-9]+', '-', shard.lower()).strip('-')[:40]}".rstrip("-")


def write_snapshot(folder: Path, card: SnapshotCard, segment: Segment, graph: Graph | None) -> None:
    """Adds to `folder`, which holds the raw ads already, and seals it."""
    _save(segment, folder, "segment")
    if graph:
        graph.save(folder)
    write_manifest(folder, "snapshot", card)


def write_shard_list(folder: Path, model: Model, shards: Sequence[ShardEntry]) -> None:
    content = ShardList(model_id=model.card.id, shards=list(shards))
    write_manifest(folder, "shards", content, nested=False)


def list_shards(folder: Path, model: Model) -> list[ShardEntry]:
    listing = read_manifest(folder, "shards", ShardList)
    if listing.model_id != model.card.id:
        raise InvalidInputError(
            f"{folder}: built with model {listing.model_id}, not {model.card.id}; run `muse shard`"
        )
    return listing.shards


def open_shards(
    folder: Path, model: Model, method: SearchMethod, names: Collection[str] = ()
) -> list[tuple[Coverage, Shard]]:
    """The shards in `names`, or all of them."""
    entries = {entry.name: entry for entry in list_shards(folder, model)}
    for name in names:
        if name not in entries:
            raise InvalidInputError(f"{folder}: no shard {name!r}; it has {', '.join(entries)}")
    return [_open(folder / entries[name].folder, model, method) for name in names or entries]


def _open(folder: Path, model: Model, method: SearchMethod) -> tuple[Coverage, Shard]:
    card = read_manifest(folder, "snapshot", SnapshotCard)
    segment = _load(Segment, folder, "segment")
    overfetch = card.graph_overfetch
    # hnswlib reads a graph into private memory, so leave on disk one that no query would take.
    wanted = overfetch and planner.graph_can_win(method, len(segment), int(CANDIDATES * overfetch))
    graph = Graph.load(folder) if wanted else None
    return card.coverage, Shard(segment, model.card.radius_km, graph, overfetch or 1.0, method)


def _save(value: Any, folder: Path, name: str) -> None:
    """One .npy file for each array in a nest of dataclasses."""
    if isinstance(value, csr_array):
        parts = {part: getattr(value, part) for part in _SPARSE_PARTS}
    elif dataclasses.is_dataclass(value):
        parts = vars(value)
    else:
        np.save(folder / f"{name}.npy", value, allow_pickle=False)
        return
    for part, inner in parts.items():
        _save(inner, folder, f"{name}.{part}")


def _load(kind: Any, folder: Path, name: str) -> Any:
    if kind is csr_array:
        *arrays, shape = (_load(None, folder, f"{name}.{part}") for part in _SPARSE_PARTS)
        return csr_array(tuple(arrays), shape=tuple(shape))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        parts = get_type_hints(kind).items()
        return kind(**{part: _load(inner, folder, f"{name}.{part}") for part, inner in parts})
    # A plain view: the memmap subclass slows every operation on it.
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
