"""Command-line arguments that several of this package's commands share."""

from datetime import date, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from muse_jobs.cli.options import DATE_FORMATS
from muse_jobs.errors import InvalidInputError
from muse_jobs.occupations.methods import MatcherName


class Device(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"


def checked_spread(spread: float) -> float:
    if not 0 <= spread < 1:
        raise InvalidInputError(f"--spread must be at least 0 and below 1, not {spread}")
    return spread


def day_asked(at: datetime | None) -> int | None:
    """The number of the day that `--at` means, or `None` for any."""
    from muse_jobs.schema.columns import day_number

    return None if at == ANY_DAY else day_number(at or date.today())


_TAXONOMY = Option("--taxonomy", help="A table of labels, or an ESCO or ROME download.")

DatasetFolder = Annotated[
    Path, Argument(metavar="DATASET", help="A folder with seekers, ads and interactions.")
]
NewFolder = Annotated[Path, Option("--out", help="The folder to create.")]
ReportPath = Annotated[
    Path, Option("--out", help="The folder for report.html and report.json, or an .html file.")
]
RayAddress = Annotated[
    str | None,
    Option(help="A Ray cluster to join, as host:port, or `local`. Default: this machine's cores."),
]
HistoryFolder = Annotated[
    Path | None,
    Option("--history", help="A dataset with the seekers' past interactions and those ads."),
]
DAY_FORMATS = [*DATE_FORMATS, "any"]
ANY_DAY = datetime.strptime("any", "any")
"""What a format with no fields parses to."""
OpenOn = Annotated[
    datetime | None,
    Option(
        "--at",
        formats=DAY_FORMATS,
        help="Only the ads open on this date; `any` ignores dates. Default: today.",
    ),
]
SpreadOption = Annotated[
    float,
    Option(
        "--spread",
        callback=checked_spread,
        help="The share of their top-ten slots to take from the 1% most shown ads, such as 0.5.",
    ),
]
TaxonomyPath = Annotated[Path, _TAXONOMY]
OptionalTaxonomy = Annotated[Path | None, _TAXONOMY]
CorrectionsFile = Annotated[
    Path | None,
    Option("--corrections", help="A table of `title` and `occupation` that always wins."),
]
CodedFile = Annotated[
    Path | None, Option("--coded", help="A table of `title` and `occupation` to learn from.")
]
MatcherOption = Annotated[
    MatcherName | None,
    Option("--matcher", help="Default: hybrid. lexical and fuzzy need no download."),
]
EncoderOption = Annotated[
    str | None, Option("--encoder", help="A sentence-transformers model's name or folder.")
]
LanguagesOption = Annotated[
    list[str] | None, Option("--language", help="Keep only this language's labels. Repeatable.")
]
ThresholdOption = Annotated[
    float | None, Option("--threshold", help="The least confidence of a match. Default: 0.5.")
]
