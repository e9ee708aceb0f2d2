"""Numbers with a decimal point or a decimal comma, and with their thousands grouped."""

import polars as pl

UNCLEAR = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
"""1.234 is one and a bit, or a thousand times that."""
_CURRENCY = r"^[€$£]\s*|\s*[€$£]$"
_GAP = r"\s'\u2019"


def number_readings(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Parses with a decimal point, and with a decimal comma. Each is null where it fails."""
    text = text.str.replace(_CURRENCY, "").str.replace("\u2212", "-", literal=True)
    return _read(text, ".", ","), _read(text, ",", ".")


def _read(text: pl.Series, mark: str, grouping: str) -> pl.Series:
    between = f"[{grouping}{_GAP}]"
    whole = rf"\d*|[1-9]\d{{0,2}}(?:{between}\d{{3}})+"
    number = text.str.extract(rf"^[+-]?(?:{whole})(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?$", 0)
    digits = number.str.replace_all(between, "").str.replace(mark, ".", literal=True)
    return digits.cast(pl.Float64, strict=False)
