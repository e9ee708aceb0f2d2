"""Output that appears whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from muse_jobs.errors import InvalidInputError


def require_vacant(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvalidInputError(f"{folder}: already exists; remove it or choose another name")


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A temporary folder on the same file system as `path`."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        yield Path(scratch)


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    """Yields a path to write; on success it is renamed to `path`."""
    with scratch_beside(path) as scratch:
        draft = scratch / path.resolve().name
        yield draft
        draft.replace(path.resolve())


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """`written_aside` for a folder, which never replaces one that has content."""
    require_vacant(folder)
    with written_aside(folder) as draft:
        draft.mkdir()
        yield draft
