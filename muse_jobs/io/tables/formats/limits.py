"""Bounds that keep a small or broken file from taking the machine's memory."""

import gzip
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from muse_jobs.errors import first_line
from muse_jobs.io.tables.problems import UnreadableError

MAX_ROW_CHARACTERS = 1_000_000
MAX_COLUMNS = 16_384
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 8 * 2**20
_CHUNK_BYTES = 2**20


def limit_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise UnreadableError(
            f"unpacks to more than {MAX_EXPANSION} times its size; "
            "if you trust it, save it without compression"
        )


def limit_archive(archive: zipfile.ZipFile) -> None:
    """`zipfile` never reads past the size that a member declares."""
    members = archive.infolist()
    for group in (members, *([member] for member in members)):
        packed = sum(member.compress_size for member in group)
        limit_expansion(packed, sum(member.file_size for member in group))


def limit_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise UnreadableError(f"has more than {MAX_COLUMNS:,} columns")


@contextmanager
def gunzipped(path: Path) -> Iterator[Path]:
    """The file itself, or a temporary copy of a `.gz`, as Parquet and xlsx are read in jumps."""
    if path.suffix.lower() != ".gz":
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="muse-") as folder:
        copy = Path(folder) / "table"
        try:
            with path.open("rb") as packed, gzip.open(packed) as source, copy.open("wb") as target:
                while chunk := source.read(_CHUNK_BYTES):
                    target.write(chunk)
                    limit_expansion(packed.tell(), target.tell())
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            rule = f"cannot be read: not a whole gzip file: {first_line(error)}"
            raise UnreadableError(rule) from error
        yield copy


class Lines:
    """The lines of a text. Reading stops with an error once a row grows past its limit."""

    def __init__(self, text: TextIO) -> None:
        self._text, self._room = text, MAX_ROW_CHARACTERS
        self.row = 0

    def __iter__(self) -> Iterator[str]:
        while line := self._text.readline(self._room + 1):
            self._room -= len(line)
            if self._room < 0:
                rule = f"a row has more than {MAX_ROW_CHARACTERS:,} characters"
                raise UnreadableError(f"{rule}; is a quote left open?", self.row)
            yield line

    def begin(self, row: int) -> None:
        """Starts counting a new row. Row 0 is the header and what is above it."""
        self.row, self._room = row, MAX_ROW_CHARACTERS


@contextmanager
def lines_of(path: Path, encoding: str) -> Iterator[Lines]:
    with path.open(encoding=encoding, newline="") as text:
        if text.read(1) != "\ufeff":
            text.seek(0)
        yield Lines(text)
