"""`muse skills`."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer, echo

from muse_jobs.cli.options import SettingsFile
from muse_training.cli.options import EncoderOption, LanguagesOption, MatcherOption, TaxonomyPath

skills = Typer(help="Find the skills of a taxonomy in ads and CVs.", no_args_is_help=True)


@skills.command()
def match(
    taxonomy: TaxonomyPath,
    source: Annotated[Path, Option("--in", help="A table with a `text` column.")],
    out: Annotated[Path, Option(help="The .parquet or .csv file to write.")],
    top: Annotated[
        int | None,
        Option(min=1, max=100, help="List this many candidates, whatever their confidence."),
    ] = None,
    matcher: MatcherOption = None,
    encoder: EncoderOption = None,
    language: LanguagesOption = None,
    settings: SettingsFile = None,
) -> None:
    """Write each text's confident skills, with the sentence that shows each."""
    from muse_jobs.io.tables.reading import read_table
    from muse_jobs.io.writers import require_writable, table_writer
    from muse_jobs.schema.columns import TEXTS
    from muse_training.occupations.matching import skill_chunks
    from muse_training.occupations.skills import skill_matcher_of
    from muse_training.occupations.taxonomy import read_taxonomy
    from muse_training.settings import load_settings

    require_writable(out, source, taxonomy)
    given = {"matcher": matcher, "encoder": encoder, "languages": language}
    own, asked = load_settings(settings, titles=given).titles, read_table(source, TEXTS)["text"]
    fitted, confident = skill_matcher_of(read_taxonomy(taxonomy), own), 0
    with table_writer(out) as write:
        for chunk in skill_chunks(fitted, asked, top):
            write(chunk.drop("confident"))
            confident += len(chunk.filter("confident", rank=1))
    echo(f"{out}: {confident:,} of {len(asked):,} texts have a confident skill")
