"""Segments of format 1, which were indexed with their categories as written."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from muse_jobs.index.encoder import Encoder
from muse_jobs.index.filters import FilterColumns
from muse_jobs.index.quantisation import QuantisedVectors
from muse_jobs.index.segment import Segment
from muse_jobs.model.folder import Model
from muse_jobs.numeric.arrays import Integers
from muse_jobs.schema.table import Table

_ROWS_PER_CHUNK = 16_384


def with_category_keys(segment: Segment, ads_file: Path, model: Model) -> Segment:
    """The segment as it would be indexed today.

    An ad is embedded again only if the model now reads other terms in it. If there is none, the
    result shares `segment.vectors`.
    """
    ads = _in_row_order(segment, pl.read_parquet(ads_file))
    table = Table.from_frame(ads.drop("title", "text", strict=False))
    features, filter_columns = model.featuriser.featurise(table, "ad"), FilterColumns.of(table)
    differences = (
        abs(features.categorical - segment.categorical),
        abs(features.skills - segment.skills),
    )
    changed = np.flatnonzero(sum(each.sum(axis=1) for each in differences) > 1e-5)
    segment = replace(segment, dense=features.dense, filter_columns=filter_columns)
    if not len(changed):
        return segment
    segment = replace(segment, categorical=features.categorical, skills=features.skills)
    return _embedded_again(segment, ads, changed, model)


def _in_row_order(segment: Segment, ads: pl.DataFrame) -> pl.DataFrame:
    """With the occupations that were read in their titles, so that none is matched again."""
    filter_columns = segment.filter_columns
    codes = filter_columns.occupations.texts(np.arange(len(segment))).tolist()
    occupations = pl.Series([code.decode() or None for code in codes], dtype=pl.String)
    return ads.sort("ad_id")[filter_columns.ids.codes].with_columns(occupation=occupations)


def _embedded_again(segment: Segment, ads: pl.DataFrame, rows: Integers, model: Model) -> Segment:
    from muse_jobs.model.runtimes.embedded import (
        EmbeddedRuntime,  # A server on Triton seldom needs it.
    )

    encoder = Encoder.of(model, EmbeddedRuntime(model))
    vectors, reranker_embeddings = segment.vectors.copy(), segment.reranker_embeddings.copy()
    for start in range(0, len(rows), _ROWS_PER_CHUNK):
        chunk = rows[start : start + _ROWS_PER_CHUNK]
        table = encoder.read_titles(Table.from_frame(ads[chunk]))
        vectors[chunk], reranker_embeddings[chunk] = encoder.embed_ads(
            model.featuriser.featurise(table, "ad")
        )
    return replace(
        segment,
        vectors=vectors,
        reranker_embeddings=reranker_embeddings,
        quantised=QuantisedVectors.of(vectors),
    )
