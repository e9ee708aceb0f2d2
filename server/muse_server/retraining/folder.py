"""The folder of retrained releases. Other catalogues and other files may share it."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from muse_server.cluster.releases import Release, Rollout

DEFAULT_NAME = "retrained"
SHARDS_FOLDER = "shards"
_MARK = "retrained.json"


class _Mark(BaseModel):
    """It shows that `muse retrain` made a folder. A copy under another name is someone else's."""

    name: str
    catalogue_id: str
    release_id: str
    made: datetime


def default_folder(serving: Release) -> Path:
    """The one that the serving release is in, or else a new one beside its shards."""
    for part in (serving.model, serving.shards):
        if _mark_of(part.parent):
            return part.parent.parent
    return serving.shards.with_name(DEFAULT_NAME)


@dataclass(frozen=True)
class ReleasesFolder:
    """Only the holder of the catalogue's lock may use it."""

    path: Path
    catalogue_id: str

    @property
    def quarantine(self) -> Path:
        return self.path / f"quarantine-{self.catalogue_id}.npz"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """For its owner alone. Any that a killed run left is removed first."""
        self.path.mkdir(parents=True, exist_ok=True)
        prefix = f".scratch-{self.catalogue_id}-"
        for left in self.path.glob(f"{prefix}*"):
            shutil.rmtree(left, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=self.path) as folder:
            yield Path(folder)

    def add(self, draft: Path, release_id: str) -> Path:
        made = datetime.now(UTC)
        name = f"{made:%Y-%m-%d-%H%M%S}-{release_id}"
        mark = _Mark(name=name, catalogue_id=self.catalogue_id, release_id=release_id, made=made)
        (draft / _MARK).write_text(mark.model_dump_json(indent=1))
        return draft.rename(self.path / name)

    def surplus(self, keep: int, rollout: Rollout) -> list[Path]:
        """Those that are older than the newest `keep`, and that no server may need."""
        marks = filter(None, map(_mark_of, self.path.iterdir()))
        own = (mark for mark in marks if mark.catalogue_id == self.catalogue_id)
        older = sorted(own, key=lambda mark: mark.made, reverse=True)[keep:]
        folders = (
            self.path / mark.name for mark in older if mark.release_id != rollout.started_with
        )
        return [folder for folder in folders if not is_needed(folder, rollout)]


def is_needed(folder: Path, rollout: Rollout) -> bool:
    releases = filter(None, (rollout.active, rollout.staged, rollout.previous))
    return any(
        part.is_relative_to(folder) for each in releases for part in (each.model, each.shards)
    )


def _mark_of(folder: Path) -> _Mark | None:
    with suppress(OSError, ValidationError):
        mark = _Mark.model_validate_json((folder / _MARK).read_bytes())
        return mark if mark.name == folder.name else None
    return None
