"""Command-line arguments that several packages' commands share."""

import os
import re
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from muse_jobs.client.connection import Tls
from muse_jobs.errors import InvalidInputError
from muse_jobs.index.methods import SearchMethod


class RuntimeName(StrEnum):
    EMBEDDED = "embedded"
    TRITON = "triton"


def _follow_table_settings(context: Context, path: Path | None) -> Path | None:
    if path:
        from muse_jobs.io.tables.settings import following, read_table_settings

        context.with_resource(following(read_table_settings(path)))
    return path


def _checked_source(name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,64}", name):
        raise InvalidInputError("--source must be 1 to 64 letters, digits, points, - or _")
    return name.lower()


SettingsFile = Annotated[
    Path | None,
    Option(
        "--settings",
        callback=_follow_table_settings,
        help="A TOML file: how your tables are written (docs/data.md), and how to train.",
    ),
]
"""Taking this option is enough for a command to read its tables as the file says."""
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder written by `muse train`.")]
RuntimeOption = Annotated[RuntimeName, Option("--runtime", help="What runs the ONNX files.")]
SearchOption = Annotated[
    SearchMethod, Option("--search", help="Force a scan or HNSW; auto picks by cost.")
]
TierOption = Annotated[
    int | None,
    Option(
        "--tier", min=0, max=2, help="Rank with MUSE.0, .1 or .2. Default: the model's own choice."
    ),
]
JsonOption = Annotated[
    bool, Option("--json", help="Print the result as JSON, with nothing else on standard output.")
]
MAX_SHARD_ADS = 250_000
DATABASE_VARIABLE = "MUSE_DATABASE"
DATABASE = Option(
    "--database",
    envvar=DATABASE_VARIABLE,
    show_envvar=True,
    help="The catalogue: a postgresql:// URL or a SQLite file.",
)
DatabaseOption = Annotated[str | None, DATABASE]
SourceOption = Annotated[
    str,
    Option(
        "--source",
        callback=_checked_source,
        help="Who sends this file of ads. It replaces only that source's ads in the catalogue.",
    ),
]
DATE_FORMATS = ["%Y-%m-%d"]
ServingDate = Annotated[
    datetime | None,
    Option("--at", formats=DATE_FORMATS, help="Serve the ads open on this date. Default: today."),
]
RankerOption = Annotated[
    str | None,
    Option("--ranker", help="Rank with this one, such as muse2-hire; see docs/training.md."),
]
TOKEN_VARIABLE = "MUSE_TOKEN"


@dataclass(frozen=True)
class Credentials:
    """How a command proves itself to a gateway."""

    tls: Annotated[bool, Option("--tls", help="Use TLS. The next three imply it.")] = False
    tls_ca: Annotated[Path | None, Option(help="Trust this authority.")] = None
    tls_cert: Annotated[Path | None, Option(help="Your certificate, for mutual TLS.")] = None
    tls_key: Annotated[Path | None, Option(help="Its private key.")] = None

    @property
    def transport(self) -> Tls | None:
        files = self.tls_ca, self.tls_cert, self.tls_key
        return Tls(*files) if self.tls or any(files) else None

    @property
    def token(self) -> str | None:
        return os.environ.get(TOKEN_VARIABLE)


CHECK_FAILED = 3
"""The exit code of a check that ran, and found a fault."""
ToleranceOption = Annotated[
    float | None,
    Option(
        "--tolerance",
        min=0,
        help="The most that a network may differ from the CPU, as a share of its largest output. "
        "Default: 0.002, or 0.02 in 8 or 16 bits.",
    ),
]
BatchOption = Annotated[
    list[int] | None, Option("--batch", help="A batch size. Repeatable. Default: 1, 8 and 64.")
]
CallsOption = Annotated[int, Option("--calls", min=1, help="Timed calls at each batch size.")]
PlacesOption = Annotated[
    Path | None,
    Option("--places", help="A table of towns. Default: GeoNames, for the ads' countries."),
]
