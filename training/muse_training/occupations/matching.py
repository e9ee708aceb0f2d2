"""Matching a column of titles to occupations."""

from collections.abc import Iterator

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
