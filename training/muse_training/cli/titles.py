"""`muse titles`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option, Typer, echo

from muse_jobs.cli.options import JsonOption, SettingsFile
from muse_jobs.errors import InvalidInputError
from muse_training.cli.options import (
    CodedFile,
    CorrectionsFile,
    EncoderOption,
    LanguagesOption,
    MatcherOption,
    ReportPath,
    TaxonomyPath,
    ThresholdOption,
)

titles = Typer(help="Match job titles to the occupations of a taxonomy.", no_args_is_help=True)


@titles.command()
def match(
    taxonomy: TaxonomyPath,
    source: Annotated[Path, Option("--in", help="A table with a `title` column.")],
    out: Annotated[Path, Option(help="The .parquet or .csv file to write.")],
    top: Annotated[
        int | None,
        Option(min=1, max=100, help="List this many candidates, whatever their confidence."),
    ] = None,
    matcher: MatcherOption = None,
    encoder: EncoderOption = None,
    language: LanguagesOption = None,
    threshold: ThresholdOption = None,
    corrections: CorrectionsFile = None,
    coded: CodedFile = None,
    settings: SettingsFile = None,
) -> None:
    """Write each title's occupation, or no match where none is likely enough."""
    from muse_jobs.io.tables.reading import read_table
    from muse_jobs.io.writers import require_writable, table_writer
    from muse_jobs.schema.columns import TITLES
    from muse_training.occupations.building import FittedMatcher, read_coded_titles
    from muse_training.occupations.matching import match_chunks
    from muse_training.occupations.taxonomy import read_taxonomy
    from muse_training.settings import load_settings

    require_writable(out, source, taxonomy, corrections, coded)
    given = {"matcher": matcher, "encoder": encoder, "languages": language, "threshold": threshold}
    own, asked = load_settings(settings, titles=given).titles, read_table(source, TITLES)["title"]
    whole = read_taxonomy(taxonomy)
    learned = read_coded_titles(coded, whole) if coded else None
    fitted, confident = FittedMatcher.of(whole, own, corrections, learned), 0
    with table_writer(out) as write:
        for chunk in match_chunks(fitted.matcher, asked, top):
            write(chunk.drop("confident"))
            confident += len(chunk.filter("confident"))
    echo(f"{out}: {confident:,} of {len(asked):,} titles have a confident match")


@titles.command()
def evaluate(
    taxonomy: TaxonomyPath,
    out: ReportPath,
    source: Annotated[
        list[Path] | None,
        Option(
            "--in", help="Titles with their `occupation` or `answers`. Default: held-out labels."
        ),
    ] = None,
    from_language: Annotated[
        str | None,
        Option(help="Search each other language's preferred labels with this language's."),
    ] = None,
    matcher: MatcherOption = None,
    encoder: EncoderOption = None,
    language: LanguagesOption = None,
    threshold: ThresholdOption = None,
    coded: CodedFile = None,
    settings: SettingsFile = None,
    as_json: JsonOption = False,
) -> None:
    """Report top 1, top 5, MRR and precision against coverage, by language."""
    from muse_jobs.cli.reports import publish
    from muse_jobs.io.report_page import page_path
    from muse_training.occupations import evaluation, report
    from muse_training.occupations.building import read_coded_titles
    from muse_training.occupations.taxonomy import read_taxonomy
    from muse_training.settings import load_settings

    if source and from_language:
        raise InvalidInputError("give --in or --from-language, not both")
    if coded and not source:
        raise InvalidInputError("--coded needs --in, with other titles to test on")
    given = {"matcher": matcher, "encoder": encoder, "languages": language, "threshold": threshold}
    page = page_path(out)
    own, whole = load_settings(settings, titles=given).titles, read_taxonomy(taxonomy)
    if source:
        learned = read_coded_titles(coded, whole) if coded else None
        outcome = evaluation.on_files(whole, own, source, learned)
    elif from_language:
        outcome = evaluation.across_languages(whole, own, from_language)
    else:
        outcome = evaluation.on_held_out_labels(whole, own)
    results = report.summarise(outcome, own, taxonomy)
    publish(report.build_report(results), page, as_json=as_json)


@titles.command()
def benchmark(
    taxonomy: TaxonomyPath,
    from_language: Annotated[str, Option(help="The language of the queries.")] = "en",
    language: LanguagesOption = None,
    encoder: EncoderOption = None,
    settings: SettingsFile = None,
) -> None:
    """Time the exported encoder beside sentence-transformers, with the top 1 of each, as JSON."""
    from muse_jobs.text.encoder import DEFAULT_ENCODER
    from muse_training.occupations.speed import compare_encoders
    from muse_training.occupations.taxonomy import read_taxonomy

    labels = read_taxonomy(taxonomy).in_languages([from_language, *language] if language else [])
    speeds = compare_encoders(encoder or DEFAULT_ENCODER, labels, from_language)
    echo(json.dumps({kind: speed._asdict() for kind, speed in speeds.items()}))
