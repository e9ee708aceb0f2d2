"""Matching a column of titles to occupations."""

import polars as pl

from muse_jobs.cli.progress import progress_bar
from muse_jobs.occupations.matcher import Candidate, Matcher

_TITLES_PER_CHUNK = 1_000
_COLUMNS = {
    "title": pl.String,
    "occupation": pl.String,
    "label": pl.String,
    "rank": pl.Int64,
    "score": pl.Float64,
    "confident": pl.Boolean,
}


def candidates_of(matcher: Matcher, titles: pl.Series, top: int) -> dict[str, list[Candidate]]:
    """The `top` candidates of each distinct title."""
    distinct, found = (
        titles.drop_nulls().unique(maintain_order=True).to_list(),
        dict[str, list[Candidate]](),
    )
    with progress_bar("Matching titles", len(distinct)) as advance:
        for start in range(0, len(distinct), _TITLES_PER_CHUNK):
            chunk = distinct[start : start + _TITLES_PER_CHUNK]
            found.update(zip(chunk, matcher.candidates(chunk, top), strict=True))
            advance(len(chunk))
    return found


def match_table(matcher: Matcher, titles: pl.Series, top: int | None) -> pl.DataFrame:
    """Every title gets a row, in order. Without `top`, only a confident candidate is listed."""
    rows = []
    for title, candidates in candidates_of(matcher, titles, top or 1).items():
        accepted = matcher.accepted(candidates) is not None
        for rank, each in enumerate(candidates if top or accepted else [], 1):
            confident = accepted and rank == 1
            rows.append((title, each.occupation, each.label, rank, each.confidence, confident))
    found = pl.DataFrame(rows, _COLUMNS, orient="row")
    table = titles.to_frame("title").join(found, "title", how="left", maintain_order="left_right")
    return table.with_columns(pl.col("confident").fill_null(False))
