"""Matching job titles to occupations, and texts to skills."""

import polars as pl

from muse_jobs.io.tables.reading import read_table
from muse_jobs.schema.columns import TEXTS, TITLES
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
    coded: Table | None = None,
    download: bool = False,
    settings: SettingsLike = None,
) -> pl.DataFrame:
    """Each title's `occupation`, `label`, `rank` and `score`, in order, and if it is `confident`.

    `titles` is a list, or a table with a `title` column. A title with no confident match gets
    nulls, unless `top` asks for that many candidates. An encoder is fetched only with `download`.
    The matcher also learns from the `title` and `occupation` of `coded`.
    """
    from muse_training.occupations.building import FittedMatcher, read_coded_titles
    from muse_training.occupations.matching import match_chunks
    from muse_training.occupations.taxonomy import read_taxonomy

    if top is not None:
        require_count("top", top, 100)
    if isinstance(titles, list | pl.Series):
        titles = pl.DataFrame({"title": titles}, strict=False)
    chosen = load_settings(as_settings(settings)).titles
    with table_settings(settings):
        asked = read_table(as_table("titles", titles), TITLES)["title"]
        whole = read_taxonomy(as_table("taxonomy", taxonomy))
        fitted = FittedMatcher.of(
            whole,
            chosen,
            None if corrections is None else as_table("corrections", corrections),
            None if coded is None else read_coded_titles(as_table("coded", coded), whole),
            download=download,
        )
    return pl.concat(match_chunks(fitted.matcher, asked, top))


def match_skills(
    texts: list[str] | pl.Series | Table,
    taxonomy: Table,
    *,
    top: int | None = None,
    download: bool = False,
    settings: SettingsLike = None,
) -> pl.DataFrame:
    """Each text's skills: `skill`, `label`, `rank`, `score`, `sentence`, and if it is `confident`.

    `texts` is a list, or a table with a `text` column. A text with no confident skill gets nulls,
    unless `top` asks for that many candidates. An encoder is fetched only with `download`.
    """
    from muse_training.occupations.matching import skill_chunks
    from muse_training.occupations.skills import skill_matcher_of
    from muse_training.occupations.taxonomy import read_taxonomy

    if top is not None:
        require_count("top", top, 100)
    if isinstance(texts, list | pl.Series):
        texts = pl.DataFrame({"text": texts}, strict=False)
    chosen = load_settings(as_settings(settings)).titles
    with table_settings(settings):
        asked = read_table(as_table("texts", texts), TEXTS)["text"]
        whole = read_taxonomy(as_table("taxonomy", taxonomy))
    return pl.concat(skill_chunks(skill_matcher_of(whole, chosen, download=download), asked, top))
