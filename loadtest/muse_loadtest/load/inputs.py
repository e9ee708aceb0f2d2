"""The files of seekers, filters and ads, read into calls."""

import uuid
from pathlib import Path

import numpy as np
import polars as pl
from google.protobuf import json_format

from muse_jobs import Ad, Filter, InvalidInputError, RecommendRequest, Seeker
from muse_jobs.errors import first_line
from muse_jobs.io.tables.reading import read_chunks
from muse_jobs.schema.columns import ADS, SEEKERS, Schema
from muse_jobs.schema.messages import to_message
from muse_jobs.v1.catalogue_pb2 import UpsertAdRequest
from muse_loadtest.load.calls import Calls, filtered
from muse_loadtest.load.options import Mix

_MOST_ADS = 10_000
_CHUNK = 50_000
_DRAW = "random draw"


def read_calls(seekers: Path, mix: Mix, seed: int) -> Calls:
    filters = _read_filters(mix.filters) if mix.filters else [b""]
    rng = np.random.default_rng(seed)
    rows = _sample(seekers, SEEKERS, mix.sample, rng)
    profiles = (
        RecommendRequest(
            seeker=to_message(Seeker, row), query=row.get("query"), page_size=mix.page_size
        )
        for row in rows.iter_rows(named=True)
    )
    # Backwards, so that a seeker is not asked for in both ways at about the same time.
    ids = (
        RecommendRequest(
            seeker_id=row["seeker_id"], query=row.get("query"), page_size=mix.page_size
        )
        for row in rows.select("^(seeker_id|query)$").reverse().iter_rows(named=True)
    )
    return Calls(
        mix,
        profiles=[each.SerializeToString() for each in profiles] if mix.stored < 1 else [],
        seeker_ids=[each.SerializeToString() for each in ids] if mix.stored else [],
        filters=filters,
        upserts=_read_upserts(mix.ads, rng) if mix.ads else [],
    )


def _sample(path: Path, schema: Schema, count: int, rng: np.random.Generator) -> pl.DataFrame:
    """Shuffled rows from the whole file, which may be large and sorted by region."""
    kept: list[pl.DataFrame] = []
    for chunk in read_chunks(path, schema, _CHUNK):
        drawn = chunk.with_columns(pl.Series(_DRAW, rng.random(len(chunk))))
        kept = [pl.concat([*kept, drawn]).sort(_DRAW).head(count)]
    if not kept:
        raise InvalidInputError(f"{path}: the table has no rows")
    return kept[0].drop(_DRAW)


def _read_upserts(path: Path, rng: np.random.Generator) -> list[bytes]:
    """Under ids of this run's own, so that no real ad is replaced or deleted."""
    prefix = f"loadtest-{uuid.uuid4().hex[:8]}"
    rows = _sample(path, ADS, _MOST_ADS, rng).iter_rows(named=True)
    ads = (to_message(Ad, row | {"ad_id": f"{prefix}-{n}"}) for n, row in enumerate(rows))
    return [UpsertAdRequest(ad=ad).SerializeToString() for ad in ads]


def _read_filters(path: Path) -> list[bytes]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"{path}: not UTF-8 text") from error
    filters = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line:
            continue
        if not line.startswith("{"):  # Protobuf would read `[]` as an empty filter.
            raise InvalidInputError(f"{path}: line {number}: not a JSON object")
        try:
            filters.append(filtered(json_format.Parse(line, Filter())))
        except json_format.ParseError as error:
            raise InvalidInputError(f"{path}: line {number}: {first_line(error)}") from error
    if not filters:
        raise InvalidInputError(f"{path}: holds no filter")
    return filters
