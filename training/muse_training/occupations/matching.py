"""`muse titles match`: a file of titles to a file of occupations."""

from pathlib import Path

import polars as pl

from muse_jobs.cli.progress import progress_bar
from muse_jobs.io.writers import table_writer
from muse_jobs.occupations.matcher import Candidate, Matcher

_TITLES_PER_CHUNK = 1_000
_COLUMNS = {
    "title": pl.String,
    "occupation": pl.String,
    "label": pl.String,
    "rank": pl.Int64,
    "score": pl.Float64,
}


def candidates_of(matcher: Matcher, titles: pl.Series, top: int) -> dict[str, list[Candidate]]:
    """For each distinct title."""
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


def match_to_file(matcher: Matcher, titles: pl.Series, top: int | None, out: Path) -> int:
    """Every title gets a row, in order. Returns how many have a confident match."""
    found, confident = candidates_of(matcher, titles, top or 1), 0
    with table_writer(out) as write:
        for start in range(0, len(titles), _TITLES_PER_CHUNK):
            rows: list[tuple[object, ...]] = []
            for title in titles[start : start + _TITLES_PER_CHUNK]:
                candidates = found.get(title, [])
                accepted = matcher.accepted(candidates) is not None
                confident += accepted
                listed = candidates if top or accepted else []
                for rank, each in enumerate(listed, 1):
                    rows.append((title, each.occupation, each.label, rank, each.confidence))
                if not listed:
                    rows.append((title, None, None, None, None))
            write(pl.DataFrame(rows, _COLUMNS, orient="row"))
    return confident
