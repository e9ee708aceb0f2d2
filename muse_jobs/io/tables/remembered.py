"""Reading a file for a model: as its training file was read, and with no column lost on the way.

A model's table settings describe one exporter's files. It is also given files in our own form, such
as a catalogue's dump, which the same settings would garble. So each setting is used only if the
file shows that it applies, and the file is refused if that cannot be told.
"""

import codecs
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from muse_jobs.io.tables.formats.blocks import Format
from muse_jobs.io.tables.headers import Wanted, plain
from muse_jobs.io.tables.normalising import without_oversized
from muse_jobs.io.tables.parsing.cells import as_text, flags
from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.io.tables.settings import TableSettings, TrainingFile, remedy
from muse_jobs.schema.columns import ADS, INTERACTIONS, POSITION, SEEKERS, Column, Kind, Schema

_DEFAULT = TableSettings()
_OUR_NAMES = {plain(each.name) for table in (SEEKERS, ADS, INTERACTIONS) for each in table.columns}
_OUR_NAMES.remove(POSITION.name)  # In a table of ads or seekers, it may be the title.
_EASILY_CONFUSED = {"contract", "contracts"}
_PANDAS_INDEX = re.compile(r"(unnamed:|indexlevel)\d+")
_TEXT_FORMATS = ("csv", "tsv", "jsonl", "ndjson")
_CHUNK_BYTES = 2**20
_ROWS_PER_BLOCK = 16_384


class _Writer(Enum):
    """Who wrote a file, as far as its headers show."""

    SAME = auto()
    """It has a header that the model maps."""
    LIKELY_SAME = auto()
    """It has the training file's format and headers."""
    OTHER = auto()
    """It has our name for a column that the training file named otherwise."""
    UNKNOWN = auto()


@dataclass(frozen=True)
class Expectation:
    """What a model expects of one of its tables."""

    schema: Schema
    trained: TrainingFile
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    """For a column that the model relies on, another that will do instead."""
    also_read: Collection[str] = ()
    """Headers that the command reads for a purpose of its own."""

    def faults_in(self, headers: Sequence[str], wanted: Wanted) -> Iterator[str]:
        """A missing column is a fault only if an unread header may be hiding it."""
        if wanted.schema != self.schema:
            return
        columns = wanted.columns_in(headers)
        present = {column.name for column in columns.values()}
        lacking = [
            name
            for name in self.trained.relied_on
            if name not in (*present, *wanted.settings.absent)
            and self.stand_ins.get(name) not in present
        ]
        harmless = _OUR_NAMES - (_EASILY_CONFUSED if _EASILY_CONFUSED & {*lacking} else set())
        harmless |= {"", *map(plain, (*self.trained.unread, *self.also_read))}
        unread = [
            header
            for place, header in enumerate(headers)
            if place not in columns
            and plain(header) not in harmless
            and not _PANDAS_INDEX.fullmatch(plain(header))
        ]
        if lacking and unread:
            found, absent = ", ".join(map(repr, unread[:100]))[:400], '", "'.join(lacking)
            advice = remedy(self.schema, f'columns.{lacking[0]} = "HEADER"')
            yield (
                f"lacks {', '.join(lacking)}, which the model relies on, and nothing reads "
                f'{found}; {advice}, or absent = ["{absent}"] if the file has no such column'
            )

    def adapted(
        self,
        file: Path | pl.DataFrame,
        suffix: str,
        wanted: Wanted,
        open_format: Callable[[Wanted], Format],
    ) -> Wanted:
        """Adds the remembered settings that suit the file. Those in `wanted` take precedence."""
        given = wanted.settings
        kept = _not_overridden(self.trained.settings, given)
        if not kept:
            return wanted
        if "encoding" in kept and (
            not isinstance(file, Path) or suffix not in _TEXT_FORMATS or _is_utf8(file)
        ):
            del kept["encoding"]

        def combined() -> Wanted:
            return replace(wanted, settings=_laid_under(given, kept))

        try:
            opened = open_format(combined())
        except UnreadableError:
            if not kept.pop("sheet", None):
                raise
            opened = open_format(combined())
        headers = {*map(plain, opened.headers)}
        writer = self._writer(headers, suffix)
        mappings = kept.get("columns", {}).items()
        kept["columns"] = {name: header for name, header in mappings if plain(header) in headers}
        if writer is _Writer.SAME:
            return combined()
        if writer is not _Writer.LIKELY_SAME:
            self._drop_unsafe(kept, combined().columns_in(opened.headers).values(), writer)
        separator, columns = kept.get("list_separator"), combined().columns_in(opened.headers)
        if separator and not self._separates(separator, opened, columns, writer):
            del kept["list_separator"]
        usual_decimal = kept.pop("decimal", wanted.usual_decimal)
        return replace(combined(), usual_decimal=usual_decimal)

    def _writer(self, headers: set[str], suffix: str) -> _Writer:
        trained, mappings = {*map(plain, self.trained.headers)}, self.trained.settings.columns
        own = {plain(column.name) for column in self.schema.columns}
        if headers & {*map(plain, mappings.values())} - own:
            return _Writer.SAME
        if headers & {*map(plain, mappings)} - trained:
            return _Writer.OTHER
        could_be_a_dump = suffix == "parquet" and headers <= own
        if (headers, suffix) == (trained, self.trained.format) and not could_be_a_dump:
            return _Writer.LIKELY_SAME
        return _Writer.UNKNOWN

    def _drop_unsafe(self, kept: dict[str, Any], read: Collection[Column], writer: _Writer) -> None:
        """Drops the settings that would corrupt a file in our own form, or refuses if unsure."""
        values = kept.get("values", {})
        moved = [name for name, header in kept["columns"].items() if plain(header) != plain(name)]
        recoded = [each.name for each in read if _recodes(each, values.get(each.name, {}))]
        missing = dict.fromkeys(kept.get("missing", ()), "")
        if writer is _Writer.OTHER:
            safe = {name: words for name, words in values.items() if name not in recoded}
            kept.update(columns={}, values=safe)
            kept.pop("missing", None)
        elif moved:
            raise self._doubt(f"columns.{moved[0]}", f'"{moved[0]}"')
        elif recoded:
            raise self._doubt(f"values.{recoded[0]}", "{}")
        elif any(_recodes(each, missing) for each in read):
            raise self._doubt("missing", "[]")

    def _separates(
        self, separator: str, opened: Format, columns: Mapping[int, Column], writer: _Writer
    ) -> bool:
        seen = _marks_in_lists(opened, columns, (separator, _DEFAULT.list_separator))
        if _DEFAULT.list_separator in seen and (writer is _Writer.OTHER or len(seen) == 1):
            return False
        if len(seen) > 1 or (seen and writer is _Writer.OTHER):
            raise self._doubt("list_separator", f'"{_DEFAULT.list_separator}"')
        return True

    def _doubt(self, setting: str, no_effect: str) -> UnreadableError:
        return UnreadableError(
            f"the model was trained with {setting}, and this file does not show whether it needs "
            f"that too; {remedy(self.schema, setting)}, as in training or to {no_effect}"
        )


_expected: ContextVar[tuple[Expectation, ...]] = ContextVar("expected", default=())


@contextmanager
def expecting(expectations: Iterable[Expectation]) -> Iterator[None]:
    """Where two of them remember the same setting, the earlier wins."""
    token = _expected.set((*_expected.get(), *expectations))
    try:
        yield
    finally:
        _expected.reset(token)


def expectations_of(schema: Schema) -> list[Expectation]:
    return [each for each in _expected.get() if each.schema.name == schema.name]


def _not_overridden(remembered: TableSettings, given: TableSettings) -> dict[str, Any]:
    """`columns` and `values` are overridden column by column."""
    kept = remembered.model_dump(exclude_defaults=True, exclude=given.model_fields_set | {"absent"})
    taken = {*map(plain, given.columns.values())}
    kept["columns"] = {
        name: header
        for name, header in remembered.columns.items()
        if name not in given.columns and plain(header) not in taken
    }
    kept["values"] = {
        name: words for name, words in remembered.values.items() if name not in given.values
    }
    return {name: value for name, value in kept.items() if value}


def _laid_under(given: TableSettings, kept: Mapping[str, Any]) -> TableSettings:
    both = {name: kept.get(name, {}) | getattr(given, name) for name in ("columns", "values")}
    return given.model_copy(update={**kept, **both})


def _is_utf8(file: Path) -> bool:
    """Judges by the first chunk that is not ASCII. Other encodings seldom pass for UTF-8."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    with file.open("rb") as stream:
        for chunk in iter(partial(stream.read, _CHUNK_BYTES), b""):
            if b"\0" in chunk[:1_000] or b"\x1b$" in chunk:  # UTF-16 and ISO 2022 pass for ASCII.
                return False
            if not (text := decoder.decode(chunk)).isascii():
                beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
                return 2 * text.count("\ufffd") < beyond_ascii
    return not decoder.decode(b"", final=True)


def _recodes(column: Column, words: Mapping[str, object]) -> bool:
    """Whether a value that is already ours would become another, as with 1 to 3 and 3 to 5."""
    pairs = [
        (column.normalise(word).lower(), as_text(to, column).lower()) for word, to in words.items()
    ]
    changed = pl.Series([word for word, to in pairs if word != to], dtype=pl.String)
    if column.kind is Kind.NUMBER:
        numbers = changed.cast(pl.Float64, strict=False)
        return bool(numbers.is_between(column.low, column.high).any())
    if column.kind is Kind.FLAG:
        meant = changed.replace_strict(dict(pairs), return_dtype=pl.String)
        return bool((flags(changed).is_not_null() & flags(changed).ne_missing(flags(meant))).any())
    return bool(changed.is_in([*column.choices, *(to for _, to in pairs)]).any())


def _marks_in_lists(
    opened: Format, columns: Mapping[int, Column], marks: Collection[str]
) -> set[str]:
    """The separators among `marks` that occur in a list written as plain text."""
    lists = {place: each for place, each in columns.items() if each.kind is Kind.LIST}
    unsplit = {place: replace(each, kind=Kind.TEXT) for place, each in lists.items()}
    seen = set[str]()
    for block in opened.blocks(unsplit, _ROWS_PER_BLOCK) if lists else ():
        for column in lists.values():
            cells, _ = without_oversized(block.cells[column.name], column)
            if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
                text = cells.cast(pl.String)
                text = text.filter(~text.str.starts_with("["))
                seen |= {mark for mark in marks if text.str.contains(mark, literal=True).any()}
    return seen
