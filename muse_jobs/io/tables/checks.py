"""Parsing cells into columns of their declared types, and reporting those that are wrong."""

from collections.abc import Iterable
from datetime import date

import polars as pl

from muse_jobs.io.tables.normalising import mapped, normalised, without_oversized
from muse_jobs.io.tables.parsing.cells import flags, lists
from muse_jobs.io.tables.parsing.notation import Notation
from muse_jobs.io.tables.parsing.placeholders import WORD_FOR_UNKNOWN
from muse_jobs.io.tables.problems import Problem, Source
from muse_jobs.io.tables.settings import TableSettings, remedy
from muse_jobs.schema.columns import NUL_RULE, Column, Kind, Schema, day_number
from muse_jobs.schema.marks import MARKS_RULE, MAY_HAVE_LONG_RUN, has_long_run

_SPREADSHEET_ERROR = (
    r"^#(?:N/A|NV|REF!|BEZUG!|VALUE!|VALEUR!|WERT!|DIV/0!|NAME\?|NOM\?|NUM!|NOMBRE!|ZAHL!)$"
)
_TOTAL = (
    r"(?i)^(?:(?:grand |sub|sous-)?totals?|totaux|total général|sum|(?:gesamt)?summe|gesamt):?$"
)
_ROUNDED = r"^\d(?:[.,]\d+)?[eE]\+\d+$"
_EXACT_IN_A_FLOAT = 2**53


def conform(
    cells: pl.DataFrame, columns: Iterable[Column], notation: Notation, source: Source
) -> pl.DataFrame:
    """Parses the columns and checks their limits. A cell reported as unreadable becomes null."""
    typed, given = {}, {}
    for column in columns:
        raw = _admitted(cells[column.name], column, source)
        given[column.name] = raw = normalised(raw, column, notation.wanted.settings)
        if notation.format.from_spreadsheet and not column.verbatim:
            raw = _without_leftovers(raw, column, notation, source)
        typed[column.name] = values = _typed(raw, column, notation, source)
        _check_limits(values, given[column.name], column, notation.wanted.schema, source)
    if {"latitude", "longitude"} <= typed.keys():
        half = given["latitude"].is_null() != given["longitude"].is_null()
        source.refuse(half, given["latitude"], "and longitude must be given together")
    if {"opens", "closes"} <= typed.keys():
        source.refuse(typed["closes"] < typed["opens"], typed["closes"], "must not precede opens")
    return pl.DataFrame(typed)


def _admitted(raw: pl.Series, column: Column, source: Source) -> pl.Series:
    if not _can_hold(raw.dtype, column.kind):
        rule = f"must be {column.kind.value}, not {raw.dtype}"
        source.report(Problem(source.path, rule, column.name))
        return pl.Series(column.name, dtype=pl.String).clear(len(raw))
    if column.is_id and raw.dtype.is_float():
        rule = "is too long for the float that holds it; save ids as text"
        source.refuse(raw.abs().fill_nan(0) >= _EXACT_IN_A_FLOAT, raw, rule)
    fitting, oversized = without_oversized(raw, column)
    source.refuse(oversized, raw, column.length_rule)
    if column.kind in (Kind.TEXT, Kind.LIST) and not column.is_id:
        source.refuse(_with_long_runs(fitting), fitting, MARKS_RULE)
    return fitting


def _with_long_runs(raw: pl.Series) -> pl.Series:
    text = raw.cast(pl.List(pl.String)).list.join(" ") if raw.dtype.is_nested() else raw
    text = text.cast(pl.String)
    suspects = text.filter(text.str.contains(MAY_HAVE_LONG_RUN)).unique()
    return text.is_in(list(filter(has_long_run, suspects)))


def _can_hold(dtype: pl.DataType, kind: Kind) -> bool:
    if isinstance(dtype, pl.List | pl.Array):
        return kind is Kind.LIST and not dtype.inner.is_nested()
    return not dtype.is_nested() and dtype not in (pl.Duration, pl.Time)


def _without_leftovers(
    text: pl.Series, column: Column, notation: Notation, source: Source
) -> pl.Series:
    """Reports a spreadsheet's totals, errors and rounded ids, which would pass for text."""
    schema, headers = notation.wanted.schema, notation.format.headers
    if column.is_id:
        rule = "was rounded by a spreadsheet; export it again, with the column as text"
        source.refuse(text.str.contains(_ROUNDED), text, rule)
    if column.name == schema.key:
        source.refuse(text.str.contains(_TOTAL), text, "marks a row of totals; remove the row")
    if column == schema.columns[0] and column.required:
        places = {each: place for place, each in notation.wanted.columns_in(headers).items()}
        source.refuse(text == headers[places[column]], text, "repeats the header; remove the row")
    failed = text.str.contains(_SPREADSHEET_ERROR).fill_null(False)
    advice = remedy(schema, 'missing = ["#N/A"]')
    source.refuse(failed, text, f"holds a spreadsheet's error; mend it, or {advice}")
    return text.set(failed, None) if failed.any() else text


def _typed(raw: pl.Series, column: Column, notation: Notation, source: Source) -> pl.Series:
    match column.kind:
        case Kind.TEXT:
            return raw.str.to_lowercase() if column.choices else raw
        case Kind.NUMBER if raw.dtype.is_numeric():
            values = raw.cast(pl.Float64)
            source.refuse(values.is_nan(), raw, "must be left empty when unknown")
            return values.fill_nan(None)
        case Kind.DATE if raw.dtype.is_temporal():
            return _within_calendar(raw.dt.date(), raw.to_physical(), source)
        case Kind.NUMBER:
            values = notation.numbers(raw, column, source)
        case Kind.DATE:
            values = notation.dates(raw, column, source)
        case Kind.FLAG:
            values = flags(raw)
        case Kind.LIST:
            values = _items(raw, column, notation.wanted.settings)
    if values.count() < raw.count():
        _explain(values.is_null() & raw.is_not_null(), raw, column, notation, source)
    return values.alias(raw.name)


def _within_calendar(days: pl.Series, shown: pl.Series, source: Source) -> pl.Series:
    """Polars has days that neither Python nor a request can hold."""
    inside = days.to_physical().is_between(day_number(date.min), day_number(date.max))
    source.refuse(~inside, shown, "must be in a year from 1 to 9999")
    return days.zip_with(inside, days.clear(len(days)))


def _items(raw: pl.Series, column: Column, settings: TableSettings) -> pl.Series:
    is_list = raw.dtype.is_nested()
    items = raw.cast(pl.List(pl.String)) if is_list else lists(raw, settings.list_separator)
    return items.list.eval(mapped(pl.element().str.strip_chars(), column, settings).drop_nulls())


def _explain(
    unread: pl.Series, text: pl.Series, column: Column, notation: Notation, source: Source
) -> None:
    """Each cell is reported once, with the first advice that fits it."""
    schema = notation.wanted.schema
    advice = {WORD_FOR_UNKNOWN: f"if that means unknown, {remedy(schema, 'missing = [...]')}"}
    match column.kind:
        case Kind.DATE:
            order = remedy(schema, 'dates = "day-first" or "month-first"')
            advice[r"^\d{5}(?:[.,]\d+)?$"] = "that is a spreadsheet's count of days: save as dates"
            advice[r"^\d\d?\D+(?:\d\d?\D+)?\d\d(?:\s|$)"] = f"for a year of two digits, {order}"
        case Kind.LIST:
            advice["^"] = f"separate its items by {notation.wanted.settings.list_separator}"
        case _:
            advice[r"^\D+$"] = _translation(schema, column)
    for pattern, words in advice.items():
        fits = unread & text.str.contains(pattern)
        source.refuse(fits, text, f"must be {column.kind.value}; {words}")
        unread &= ~fits
    source.refuse(unread, text, f"must be {column.kind.value}")


def _translation(schema: Schema, column: Column) -> str:
    return f"to translate words, {remedy(schema, f'values.{column.name}')}"


def _check_limits(
    values: pl.Series, raw: pl.Series, column: Column, schema: Schema, source: Source
) -> None:
    if column.required:
        source.refuse(raw.is_null(), raw, "is empty")
    if column.choices:
        *others, last = column.choices
        rule = f"must be {', '.join(others)} or {last}; {_translation(schema, column)}"
        source.refuse(~values.is_in(column.choices), raw, rule)
    if column.kind is Kind.NUMBER:
        source.refuse(~values.is_between(column.low, column.high), raw, column.range_rule)
    elif column.kind is Kind.TEXT:
        source.refuse(values.str.len_chars() > column.length, raw, column.length_rule)
        if column.refuses_nul:
            source.refuse(values.str.contains("\0", literal=True), raw, NUL_RULE)
    elif column.kind is Kind.LIST:
        longest = values.list.eval(pl.element().str.len_chars()).list.max().fill_null(0)
        too_long = (values.list.len() > column.items) | (longest > column.length)
        source.refuse(too_long, raw, column.length_rule)
        has_nul = values.list.join("").str.contains("\0", literal=True)
        source.refuse(has_nul, raw, NUL_RULE)
