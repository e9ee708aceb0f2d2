"""Matching job titles to occupations."""

import polars as pl

from muse_jobs.io.tables.reading import read_table
from muse_jobs.schema.columns import TITLES
from muse_training.api.arguments import (
    SettingsLike,
    Table,
    as_settings,
    as_table,
    require_count,
    table_settings,
)
from muse_training.settings import load_settings


def match_titles(
    titles: list[str] | pl.Series | Table,
    taxonomy: Table,
    *,
    top: int | None = None,
    corrections: Table | None = None,
    download: bool = False,
    settings: SettingsLike = None,
) -> pl.DataFrame:
    """Each title's `occupation`, `label`, `rank` and `score`, in order, and if it is `confident`.

    `titles` is a list, or a table with a `title` column. A title with no confident match gets
    nulls, unless `top` asks for that many candidates. An encoder is fetched only with `download`.
    """
    from muse_training.occupations.building import FittedMatcher
    from muse_training.occupations.matching import match_chunks
    from muse_training.occupations.taxonomy import read_taxonomy

    if top is not None:
        require_count("top", top, 100)
    if isinstance(titles, list | pl.Series):
        titles = pl.DataFrame({"title": titles}, strict=False)
    chosen = load_settings(as_settings(settings)).titles
    with table_settings(settings):
        asked = read_table(as_table("titles", titles), TITLES)["title"]
        fitted = FittedMatcher.of(
            read_taxonomy(as_table("taxonomy", taxonomy)),
            chosen,
            None if corrections is None else as_table("corrections", corrections),
            download=download,
        )
    return pl.concat(match_chunks(fitted.matcher, asked, top))
