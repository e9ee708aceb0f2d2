"""Matching a column of titles to occupations, or one of texts to skills."""

from collections.abc import Iterator

import polars as pl

from muse_jobs.cli.progress import progress_bar
from muse_jobs.occupations.matcher import Candidate, Matcher
from muse_jobs.skills.matcher import SkillMatcher

_TITLES_PER_CHUNK = 1_000
_TEXTS_PER_CHUNK = 64
_COLUMNS = {
    "title": pl.String,
    "occupation": pl.String,
    "label": pl.String,
    "rank": pl.Int64,
    "score": pl.Float64,
    "confident": pl.Boolean,
}
_SKILL_COLUMNS = {
    "text": pl.Int64,
    "skill": pl.String,
    "label": pl.String,
    "rank": pl.Int64,
    "score": pl.Float64,
    "sentence": pl.String,
}


def candidates_of(matcher: Matcher, titles: pl.Series, top: int) -> dict[str, list[Candidate]]:
    """The `top` candidates of each distinct title."""
    distinct = titles.drop_nulls().unique(maintain_order=True).to_list()
    found: dict[str, list[Candidate]] = {}
    with progress_bar("Matching titles", len(distinct)) as advance:
        for start in range(0, len(distinct), _TITLES_PER_CHUNK):
            chunk = distinct[start : start + _TITLES_PER_CHUNK]
            found.update(zip(chunk, matcher.candidates(chunk, top), strict=True))
            advance(len(chunk))
    return found


def match_chunks(matcher: Matcher, titles: pl.Series, top: int | None) -> Iterator[pl.DataFrame]:
    """Every title gets a row, in order. Without `top`, only a confident candidate is listed."""
    found = candidates_of(matcher, titles, top or 1)
    for start in range(0, max(len(titles), 1), _TITLES_PER_CHUNK):
        rows: list[tuple[object, ...]] = []
        for title in titles[start : start + _TITLES_PER_CHUNK]:
            candidates = found.get(title, [])
            accepted = matcher.accepted(candidates) is not None
            listed = candidates if top or accepted else []
            for rank, each in enumerate(listed, 1):
                confident = accepted and rank == 1
                rows.append((title, each.occupation, each.label, rank, each.confidence, confident))
            if not listed:
                rows.append((title, None, None, None, None, False))
        yield pl.DataFrame(rows, _COLUMNS, orient="row")


def skill_chunks(
    matcher: SkillMatcher, texts: pl.Series, top: int | None
) -> Iterator[pl.DataFrame]:
    """Every text gets a row, in order. Without `top`, only confident skills are listed."""
    with progress_bar("Finding skills", len(texts)) as advance:
        for start in range(0, max(len(texts), 1), _TEXTS_PER_CHUNK):
            chunk = texts[start : start + _TEXTS_PER_CHUNK]
            asked = chunk.fill_null("").to_list()
            found = matcher.candidates(asked, top) if top else matcher.find(asked)
            rows: list[tuple[object, ...]] = []
            for row, skills in enumerate(found):
                rows += [
                    (row, each.skill, each.label, rank, each.confidence, each.sentence)
                    for rank, each in enumerate(skills, 1)
                ] or [(row, None, None, None, None, None)]
            table = pl.DataFrame(rows, _SKILL_COLUMNS, orient="row")
            confident = (pl.col("score") >= matcher.weights.threshold).fill_null(False)
            # Gathered, so that a long text is not copied for each of its skills.
            yield table.with_columns(text=chunk.gather(table["text"]), confident=confident)
            advance(len(chunk))
