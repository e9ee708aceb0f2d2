"""Segments of format 1, which were indexed with their categories as written."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from muse_jobs.index.encoder import Encoder
from muse_jobs.index.filters import FilterColumns
from muse_jobs.index.segment import Segment, merged
from muse_jobs.model.folder import Model
from muse_jobs.schema.table import Table

_ROWS_PER_CHUNK = 16_384


def with_category_keys(segment: Segment, ads_file: Path, model: Model) -> Segment:
    """The segment as it would be indexed today.

    An ad is embedded again only if the model now reads other terms in it. If there is none, the
    result shares `segment.vectors`.
    """
    ads = _in_row_order(segment, pl.read_parquet(ads_file))
    table = Table.from_frame(ads.drop("title", "text", strict=False))
    features = model.featuriser.featurise(table, "ad")
    filter_columns = FilterColumns.of(table, model.featuriser.groups)
    differences = features.categorical - segment.categorical, features.skills - segment.skills
    changed = sum(abs(each).sum(axis=1) for each in differences) > 1e-5
    segment = replace(segment, dense=features.dense, filter_columns=filter_columns)
    if not np.any(changed):
        return segment
    # Imported late, since a server on Triton seldom needs ONNX Runtime.
    from muse_jobs.model.runtimes.embedded import EmbeddedRuntime

    encoder = Encoder.of(model, EmbeddedRuntime(model))
    chunks = ads.filter(changed).iter_slices(_ROWS_PER_CHUNK)
    fresh = [(encoder.index(Table.from_frame(chunk)), np.arange(len(chunk))) for chunk in chunks]
    return merged([(segment, np.flatnonzero(np.logical_not(changed))), *fresh])


def _in_row_order(segment: Segment, ads: pl.DataFrame) -> pl.DataFrame:
    """The raw ads, with the occupations that the segment holds, so that no title is coded again."""
    filter_columns = segment.filter_columns
    codes = filter_columns.occupations.texts(np.arange(len(segment))).tolist()
    occupations = pl.Series([code.decode() or None for code in codes], dtype=pl.String)
    return ads.sort("ad_id")[filter_columns.ids.codes].with_columns(occupation=occupations)
