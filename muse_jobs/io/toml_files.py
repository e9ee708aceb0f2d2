"""Reading a user's TOML file, and wording what is wrong in it."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from muse_jobs.errors import InvalidInputError

SettingsSource = Path | Mapping[str, Any]
"""A TOML file, or a dictionary of the same shape."""


def read_settings(source: SettingsSource) -> tuple[str, dict[str, Any]]:
    """What messages call the settings, and their content."""
    if not isinstance(source, Path):
        return "settings", dict(source)
    try:
        return str(source), tomllib.loads(source.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InvalidInputError(f"{source}: not valid TOML: {error}") from error


def first_problem(error: ValidationError, *section: str, depth: int | None = None) -> str:
    """As `name.of.setting: reason`. Past `depth` names, pydantic goes on into a union's types."""
    problem = error.errors()[0]
    names = (str(part) for part in problem["loc"][:depth] if part != "[key]")
    reason = "no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
    return f"{'.'.join((*section, *names))}: {reason.removeprefix('Value error, ')}"
