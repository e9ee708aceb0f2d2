"""Command-line arguments that several of this package's commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from muse_jobs.options import MatcherName

_TAXONOMY = Option("--taxonomy", help="A table of labels, or an ESCO or ROME download.")

DatasetFolder = Annotated[
    Path, Argument(metavar="DATASET", help="A folder with seekers, ads and interactions.")
]
NewFolder = Annotated[Path, Option("--out", help="The folder to create.")]
SettingsFile = Annotated[
    Path | None, Option("--settings", help="A TOML file; see docs/training.md.")
]
ReportPath = Annotated[
    Path, Option("--out", help="The folder for report.html and report.json, or an .html file.")
]
TaxonomyPath = Annotated[Path, _TAXONOMY]
OptionalTaxonomy = Annotated[Path | None, _TAXONOMY]
CorrectionsFile = Annotated[
    Path | None,
    Option("--corrections", help="A table of `title` and `occupation` that always wins."),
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
