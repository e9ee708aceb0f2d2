"""What the API's functions accept, and the checks that Typer makes for the commands."""

import math
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.dataset import DatasetSource
from muse_jobs.io.tables.opening import TableSource
from muse_jobs.io.tables.settings import following, read_table_settings
from muse_jobs.io.toml_files import SettingsSource

Table = pl.DataFrame | str | Path
SettingsLike = Mapping[str, Any] | str | Path | None
"""A settings file, or a dictionary with the same sections."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """The three tables of a dataset's folder. Each is a frame or the path of a file."""

    seekers: Table
    ads: Table
    interactions: Table


DatasetLike = Dataset | str | Path


def as_table(name: str, given: Table) -> TableSource:
    _require_type(name, given, Table, "a Polars DataFrame or a path")
    return given if isinstance(given, pl.DataFrame) else Path(given)


def as_dataset(name: str, given: DatasetLike) -> DatasetSource:
    _require_type(name, given, DatasetLike, "an api.Dataset or the path of a folder")
    if isinstance(given, Dataset):
        return {name: as_table(name, table) for name, table in vars(given).items()}
    return Path(given)


def as_settings(given: SettingsLike) -> SettingsSource:
    _require_type("settings", given, Mapping | str | Path | None, "a dictionary or a path")
    return Path(given) if isinstance(given, str) else given or {}


def table_settings(given: SettingsLike) -> AbstractContextManager[None]:
    """Inside it, every reader follows the `tables` section of these settings, if there is one."""
    by_table = read_table_settings(as_settings(given))
    return following(by_table) if by_table else nullcontext()


def require_count(name: str, value: int, most: float = math.inf) -> None:
    if not (isinstance(value, Integral) and 1 <= value <= most):
        limit = "1 or more" if most == math.inf else f"1 to {most:,}"
        raise InvalidInputError(f"{name} must be a whole number, {limit}, not {value!r}")


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InvalidInputError(f"no {name} {value!r}; choose from {', '.join(choices)}")


def _require_type(name: str, value: object, kinds: Any, wanted: str) -> None:
    if not isinstance(value, kinds):
        library = type(value).__module__.partition(".")[0]
        raise InvalidInputError(f"{name} must be {wanted}, not {library}.{type(value).__name__}")
