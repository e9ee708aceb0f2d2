"""Immutable folders: a manifest gives the format's version and a checksum of every file."""

import hashlib
import json
import time
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from muse_jobs.errors import InvalidInputError

FORMAT_VERSION = 2
_NAME = "manifest.json"
_CLOCK_TICK_SECONDS = 1.0
"""A file that is changed again within one tick of its file system's clock keeps its time."""

checked: set[str] = set()
"""A mark for each folder that has matched. `muse serve` passes its own on to its children."""

ContentT = TypeVar("ContentT", bound=BaseModel)


class _Manifest(BaseModel):
    format_version: int
    kind: str
    content: dict[str, Any]
    content_sha256: str
    files: dict[str, str]


def write_manifest(folder: Path, kind: str, content: BaseModel, *, nested: bool = True) -> None:
    """Seals a finished folder. Unless `nested`, subfolders are left to their own manifests."""
    (folder / _NAME).unlink(missing_ok=True)  # A task that Ray runs again finds its own.
    paths = sorted(folder.rglob("*") if nested else folder.glob(f"*/{_NAME}"))
    files = filter(Path.is_file, paths)
    fields = content.model_dump(mode="json")
    manifest = _Manifest(
        format_version=FORMAT_VERSION,
        kind=kind,
        content=fields,
        content_sha256=_content_checksum(fields),
        files={path.relative_to(folder).as_posix(): _checksum(path) for path in files},
    )
    (folder / _NAME).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")


def read_manifest(folder: Path, kind: str, content_type: type[ContentT]) -> ContentT:
    """The manifest's content, once every file has matched its checksum."""
    path = folder / _NAME
    if not folder.is_dir():
        raise InvalidInputError(f"{folder}: no such folder")
    if not path.is_file():
        raise InvalidInputError(f"{folder}: not a {kind} folder, or damaged: it has no {_NAME}")
    is_damaged = f"the {kind} {'are' if kind.endswith('s') else 'is'} damaged"
    damaged = InvalidInputError(f"{path}: {is_damaged}: the manifest is not as written")
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise InvalidInputError(
                f"{folder}: written in format {fields['format_version']}, and this release reads "
                f"up to {FORMAT_VERSION}; upgrade muse-jobs"
            )
        manifest = _Manifest.model_validate(fields)
    except (ValueError, TypeError, KeyError) as error:
        raise damaged from error
    if manifest.kind != kind:
        raise InvalidInputError(f"{folder}: this is a {manifest.kind} folder, not a {kind} folder")
    if manifest.content_sha256 != _content_checksum(manifest.content):
        raise damaged
    _check_files({folder / name: each for name, each in manifest.files.items()}, is_damaged)
    try:
        return content_type.model_validate(manifest.content)
    except ValidationError as error:
        raise damaged from error


def _check_files(checksums: dict[Path, str], is_damaged: str) -> None:
    """Reads none of them if they have matched before, and none has been touched since."""
    for path in checksums:
        if not path.is_file():
            raise InvalidInputError(f"{path}: {is_damaged}: this file is missing")
    started, stats = time.time(), [path.stat() for path in checksums]
    versions = [(each.st_dev, each.st_ino, each.st_size, each.st_ctime_ns) for each in stats]
    mark = hashlib.sha256(repr((versions, [*checksums.values()])).encode()).hexdigest()[:16]
    if mark in checked:
        return
    for path, expected in checksums.items():
        if _checksum(path) != expected:
            raise InvalidInputError(f"{path}: {is_damaged}: wrong checksum")
    if all(started - each.st_ctime > _CLOCK_TICK_SECONDS for each in stats):
        checked.add(mark)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content_checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
