"""Command-line arguments that several packages' commands share."""

from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class RuntimeName(StrEnum):
    EMBEDDED = "embedded"
    TRITON = "triton"


class SearchMethod(StrEnum):
    AUTO = "auto"
    EXACT = "exact"
    HNSW = "hnsw"


class MatcherName(StrEnum):
    HYBRID = "hybrid"
    DENSE = "dense"
    LEXICAL = "lexical"
    FUZZY = "fuzzy"

    @property
    def needs_encoder(self) -> bool:
        return self in (MatcherName.HYBRID, MatcherName.DENSE)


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
MAX_SHARD_ADS = 250_000
DATABASE_VARIABLE = "MUSE_DATABASE"
DatabaseOption = Annotated[
    str | None,
    Option(
        "--database",
        envvar=DATABASE_VARIABLE,
        show_envvar=True,
        help="The catalogue: a postgresql:// URL or a SQLite file.",
    ),
]
DATE_FORMATS = ["%Y-%m-%d"]
ServingDate = Annotated[
    datetime | None,
    Option("--at", formats=DATE_FORMATS, help="Serve the ads open on this date. Default: today."),
]
RankerOption = Annotated[
    str | None,
    Option("--ranker", help="Rank with this one, such as muse2-hire; see docs/model.md."),
]
