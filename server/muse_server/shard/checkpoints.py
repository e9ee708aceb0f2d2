"""Compacted shards on this machine's disk, so that a restart replays only the writes since.

Processes that hold the same shards share one folder. Whichever takes its lock compacts, and all of
them then map the result. The folder is a cache: without it, a server starts from its snapshots.
"""

import fcntl
import hashlib
import logging
import os
import shutil
import socket
import tempfile
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from muse_jobs.environment import cache_home
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.routing import Coverage
from muse_jobs.index.searcher import Searcher
from muse_jobs.index.snapshot import open_snapshot, write_snapshot
from muse_jobs.io.files import new_folder
from muse_jobs.io.manifest import FORMAT_VERSION, read_manifest, write_manifest
from muse_jobs.model.folder import Model
from muse_server.shard.live_shard import LiveShard
from muse_server.shard.state import State

_KIND, _PREFIX = "checkpoint", "checkpoint-"
_SNAPSHOT = "snapshot"
"""In place of a folder's name: the segment that the release came with."""
_UNUSED_SECONDS = 3 * 86_400
_log = logging.getLogger(__name__)


class _Card(BaseModel):
    log_offset: LogOffset
    coverages: dict[str, Coverage]
    unread: tuple[str, ...]
    expired_before: int
    shards: dict[str, tuple[str | None, str | None]]
    """The folders of each one's sealed and recent segments."""


class Checkpoints:
    def __init__(self, key: object, model: Model, method: SearchMethod, snapshots: State) -> None:
        """`key` is all that decides what the shards hold at an offset of the log."""
        # A home folder may be shared, and removing a file that another machine maps would crash it.
        named = repr((socket.gethostname(), version("muse-jobs"), FORMAT_VERSION, method, key))
        self._model, self._method = model, method
        self.snapshots = snapshots
        """As the release came, less the HNSW indexes of the shards that have been compacted."""
        self._mapped: dict[str, Searcher] = {}
        """By folder, the segments of the checkpoint that was read last."""
        self._folder = (
            cache_home() / "compactions" / hashlib.sha256(named.encode()).hexdigest()[:16]
        )
        self._spare: tempfile.TemporaryDirectory[str] | None = None

    def latest(self) -> str | None:
        """Also marks the folder as in use."""
        with suppress(OSError):
            os.utime(self._folder)
            names = (path.name for path in self._folder.glob(f"{_PREFIX}*"))
            return max(names, default=None)
        return None

    @staticmethod
    def written(name: str) -> int:
        """When a checkpoint was, in microseconds."""
        return int(name.removeprefix(_PREFIX)) // 1_000

    @contextmanager
    def lock(self) -> Iterator[bool]:
        """Whether this process now has the folder to itself."""
        self._create()
        with (self._folder / "lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield False
            else:
                yield True

    def write(
        self, state: State, due: Collection[str], compacted: Callable[[LiveShard], LiveShard]
    ) -> None:
        """Under the lock. It compacts the shards that are `due` one by one, to bound its memory."""
        last = int((self.latest() or "0").removeprefix(_PREFIX))
        name = f"{_PREFIX}{max(last + 1, time.time_ns()):020d}"  # Never one that was used before.
        self._remove_all_but(self._in_use())  # What a process left when it was killed.
        with new_folder(self._folder / name) as draft:
            shards = {
                key: self._save(key, compacted(own) if key in due else own, state.log_offset, draft)
                for key, own in state.shards.items()
            }
            coverages = dict(state.coverages)
            card = _Card(
                log_offset=state.log_offset,
                coverages=coverages,
                unread=state.unread,
                expired_before=state.expired_before,
                shards=shards,
            )
            write_manifest(draft, _KIND, card)
        self._remove_all_but(self._in_use())
        for other in self._folder.parent.iterdir() if self._spare is None else ():
            with suppress(OSError):
                if time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                    shutil.rmtree(other)

    def read(self, name: str) -> State:
        card, mapped = read_manifest(self._folder / name, _KIND, _Card), dict[str, Searcher]()

        def part(shard: str, segment: str | None, role: str) -> Searcher | None:
            if segment is None:
                return None
            found = (
                self.snapshots.shards[shard].sealed
                if segment == _SNAPSHOT
                else self._mapped.get(segment)
            )
            if found is None:
                method = self._method if role == "sealed" else SearchMethod.EXACT
                found = open_snapshot(self._folder / segment, self._model, method)
            if segment != _SNAPSHOT:
                mapped[segment] = found
            alive = np.load(self._folder / name / self._alive_file(shard, role))
            return found if alive.all() else replace(found, alive=alive)

        radius_km = self._model.card.radius_km
        shards = {
            shard: LiveShard(
                radius_km, part(shard, sealed, "sealed"), part(shard, recent, "recent")
            )
            for shard, (sealed, recent) in card.shards.items()
        }
        self._mapped, own = mapped, dict(self.snapshots.shards)
        for shard, (sealed, _) in card.shards.items():
            if sealed != _SNAPSHOT and (snapshot := own[shard].sealed) and snapshot.hnsw:
                own[shard] = LiveShard(radius_km, replace(snapshot, hnsw=None))
        self.snapshots = replace(self.snapshots, shards=own)
        return State(shards, card.coverages, card.log_offset, card.unread, card.expired_before)

    def discard(self) -> None:
        with suppress(OSError):
            self._remove_all_but({"lock"})

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _save(
        self, shard: str, live: LiveShard, log_offset: LogOffset, draft: Path
    ) -> tuple[str | None, str | None]:
        """A segment that is on disk already is only named."""
        stored: Mapping[str, Searcher | None] = {_SNAPSHOT: self.snapshots.shards[shard].sealed} | {
            name: each for name, each in self._mapped.items() if (self._folder / name).is_dir()
        }

        def save(part: Searcher | None, role: str) -> str | None:
            if part is None:
                return None
            alive = np.ones(len(part.segment), np.bool_) if part.alive is None else part.alive
            np.save(draft / self._alive_file(shard, role), alive)
            for name, each in stored.items():
                if each and each.segment.vectors is part.segment.vectors:
                    return name
            name = f"segment-{uuid.uuid4().hex}"
            write_snapshot(self._folder / name, None, part, self._model.card.id, log_offset)
            return name

        return save(live.sealed, "sealed"), save(live.recent, "recent")

    def _alive_file(self, shard: str, role: str) -> str:
        return f"alive-{sorted(self.snapshots.shards).index(shard)}-{role}.npy"

    def _in_use(self) -> set[str | None]:
        if (name := self.latest()) is None:
            return {"lock"}
        card = read_manifest(self._folder / name, _KIND, _Card)
        return {"lock", name, *(segment for own in card.shards.values() for segment in own)}

    def _remove_all_but(self, names: set[str | None]) -> None:
        """A process that still maps a removed file keeps it until it has moved on."""
        for path in self._folder.iterdir():
            if path.name not in names:
                shutil.rmtree(path, ignore_errors=True)

    def _create(self) -> None:
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            _log.warning("compactions will not outlive this process: %s; set MUSE_CACHE", error)
            self._spare = tempfile.TemporaryDirectory(prefix="muse-compactions-")
            self._folder = Path(self._spare.name)
