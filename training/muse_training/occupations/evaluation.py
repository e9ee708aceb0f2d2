"""Testing a matcher on titles whose occupations are known."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.reading import read_table
from muse_jobs.schema.columns import TITLES, Column, Kind, Schema
from muse_training.occupations.building import FittedMatcher
from muse_training.occupations.calibration import hold_out
from muse_training.occupations.matching import candidates_of
from muse_training.occupations.taxonomy import Taxonomy
from muse_training.settings import TitleSettings

DEPTH = 100
"""An occupation ranked lower counts as not found."""
_HELD_OUT_PER_LANGUAGE = 1_000
_ANSWERED = Schema(
    "titles",
    (*TITLES.columns, Column("occupation"), Column("answers", Kind.LIST), Column("language")),
)


class Outcome(NamedTuple):
    source: str
    """Where the titles came from, in words."""
    rows: pl.DataFrame
    """`language`; the `rank` of the first right candidate or null; the best one's `confidence`."""
    warnings: tuple[str, ...] = ()


def on_files(
    taxonomy: Taxonomy, settings: TitleSettings, paths: Sequence[Path], coded: pl.DataFrame | None
) -> Outcome:
    """A file with no `language` column is reported under its own name."""
    parts = []
    for path in paths:
        table = read_table(path, _ANSWERED)
        if not {"answers", "occupation"} & set(table.columns):
            raise InvalidInputError(f"{path}: missing column occupation, or answers for several")
        given = pl.concat_list(
            pl.col(name).fill_null([]) if name == "answers" else pl.col(name)
            for name in ("answers", "occupation")
            if name in table.columns
        )
        language = pl.coalesce(
            pl.col("^language$"), pl.lit(path.name if len(paths) == 1 else str(path))
        )
        parts.append(table.select("title", answers=given, language=language))
    asked = pl.concat(parts).filter(pl.col("answers").list.drop_nulls().list.len() > 0)
    known = taxonomy.in_languages(settings.languages).labels["occupation"].unique()
    answerable = asked["answers"].list.eval(pl.element().is_in(known.implode())).list.any()
    absent = len(asked) - answerable.sum()
    if absent == len(asked):
        raise InvalidInputError(f"{paths[0]}: none of its occupations is in the taxonomy")
    counts = {
        "give no occupation, and are left out": sum(map(len, parts)) - len(asked),
        "have an occupation that the taxonomy lacks, and count as wrong": absent,
        "are among the coded titles, so they flatter the result": (
            0 if coded is None else asked["title"].is_in(coded["title"].implode()).sum()
        ),
    }
    warnings = tuple(f"{count:,} titles {what}" for what, count in counts.items() if count)
    rows = _ask(taxonomy, settings, asked, coded)
    return Outcome(f"the titles in {', '.join(map(str, paths))}", rows, warnings)


def on_held_out_labels(taxonomy: Taxonomy, settings: TitleSettings) -> Outcome:
    taxonomy = taxonomy.in_languages(settings.languages)
    most = _HELD_OUT_PER_LANGUAGE * taxonomy.labels["language"].n_unique()
    asked, kept = hold_out(taxonomy.labels, "label", most, seed=1)
    if asked.is_empty():
        raise InvalidInputError("the taxonomy has too few synonyms to hold any out; give --in")
    rows = _ask(taxonomy.where(pl.Series(kept)), settings, _as_titles(asked))
    return Outcome("synonyms held out of the taxonomy, with their near copies", rows)


def across_languages(taxonomy: Taxonomy, settings: TitleSettings, source: str) -> Outcome:
    """The reference check. Each language is searched alone, and by its preferred labels."""
    preferred = taxonomy.where(pl.col("preferred"))
    source = source.lower()
    if source not in preferred.labels["language"]:
        raise InvalidInputError(f"the taxonomy has no preferred label in {source!r}")
    asked = _as_titles(preferred.in_languages([source]).labels)
    targets = set(preferred.in_languages(settings.languages).labels["language"]) - {source}
    if not targets:
        raise InvalidInputError(f"the taxonomy has preferred labels only in {source!r}")
    parts = []
    for language in sorted(targets):
        searched = preferred.in_languages([language])
        present = pl.col("answers").list.first().is_in(searched.labels["occupation"].implode())
        own = asked.filter(present).with_columns(language=pl.lit(language))
        if own.is_empty():
            raise InvalidInputError(f"{source!r} and {language!r} have no occupation in common")
        parts.append(_ask(searched, settings.model_copy(update={"languages": []}), own))
    return Outcome(
        f"the preferred labels in {source}, against each other language's", pl.concat(parts)
    )


def _as_titles(labels: pl.DataFrame) -> pl.DataFrame:
    return labels.select("language", title="label", answers=pl.concat_list("occupation"))


def _ask(
    taxonomy: Taxonomy,
    settings: TitleSettings,
    asked: pl.DataFrame,
    coded: pl.DataFrame | None = None,
) -> pl.DataFrame:
    matcher = FittedMatcher.of(taxonomy, settings, coded=coded).matcher
    found = candidates_of(matcher, asked["title"], DEPTH)
    rows = []
    for language, title, answers in asked["language", "title", "answers"].rows():
        candidates = found.get(title, [])
        ranks = (rank for rank, each in enumerate(candidates, 1) if each.occupation in answers)
        rows.append((language, next(ranks, None), candidates[0].confidence if candidates else -1.0))
    columns = {"language": pl.String, "rank": pl.Int64, "confidence": pl.Float64}
    return pl.DataFrame(rows, columns, orient="row")
