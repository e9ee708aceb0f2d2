"""Numbers with a decimal point or a decimal comma, and with any separator of thousands."""

import re

import polars as pl

_CURRENCY = r"^[€$£]\s*|\s*[€$£]$"
_GAP = r"\s'\u2019"


def number_readings(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Parses with a decimal point, and with a decimal comma. Each is null where it fails."""
    text = text.str.replace(_CURRENCY, "").str.replace("\u2212", "-", literal=True)
    return _with_mark(text, ".", ","), _with_mark(text, ",", ".")


def readings_of_number(text: str) -> list[float]:
    """What one number may mean, in rising order: 1.234 has two readings, and a word has none."""
    return sorted(
        {
            float(re.sub(f"[{grouping}{_GAP}]", "", text).replace(mark, "."))
            for mark, grouping in ((".", ","), (",", "."))
            if re.match(r"[+-]?[.,]?\d", text) and re.match(_pattern(mark, grouping), text)
        }
    )


def _pattern(mark: str, grouping: str) -> str:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{grouping}{_GAP}]\d{{3}})+"
    return rf"^[+-]?(?:{whole})(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?$"


def _with_mark(text: pl.Series, mark: str, grouping: str) -> pl.Series:
    number = text.str.extract(_pattern(mark, grouping), 0)
    digits = number.str.replace_all(f"[{grouping}{_GAP}]", "").str.replace(mark, ".", literal=True)
    return digits.cast(pl.Float64, strict=False)
