"""What a first day can have without MUSE: TF-IDF of the titles, less the log of the distance.

A seeker's titles are their own and those of their past ads. It learns from no pair.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer

from muse_jobs.features.bags import Vocabulary, overlap
from muse_jobs.features.featuriser import Featuriser
from muse_jobs.features.geography import kilometres_from
from muse_jobs.features.terms import words
from muse_jobs.index.encoder import Encoder
from muse_jobs.index.query import Query
from muse_jobs.index.segment import Segment
from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.occupations.coder import OccupationCoder
from muse_jobs.ranking.rankers import Exhaustive
from muse_jobs.schema.table import Table
from muse_training.evaluation.baselines.baseline import Towers

NAME = "TF-IDF and distance"
_PER_LOG_KM = 0.05
_UNKNOWN_KM = 30


def tf_idf(featuriser: Featuriser, ads: pl.DataFrame) -> tuple[Encoder, Exhaustive]:
    """The vocabulary is that of the `ads` that are ranked. `featuriser` reads the other columns."""
    titles = [[*each] for each in words(Table.from_frame(ads.select("^(ad_id|title)$")), ["title"])]
    vocabulary = Vocabulary()
    if any(titles):
        fitted = TfidfVectorizer(analyzer=list).fit(titles)
        vocabulary = Vocabulary(terms=[*fitted.get_feature_names_out()], idf=fitted.idf_.tolist())
    columns = featuriser.columns | {"words": ("title",)}
    changes = {"words": vocabulary, "columns": columns, "is_prior": False, "text_width": 0}
    towers = Towers(_nothing, _nothing, ad_width=1)
    encoder = Encoder(
        featuriser.model_copy(update=changes),
        towers,
        towers.ad_width,
        uses_history=True,
        occupation_coder=OccupationCoder(),
        compares_terms=True,
    )
    return encoder, Exhaustive(_scores)


def _nothing(inputs: Mapping[str, Array]) -> Floats:
    return np.zeros((len(inputs["numbers"]), 1), np.float32)


def _scores(query: Query, segment: Segment, rows: Integers) -> Floats:
    likeness = sum(
        overlap([(segment.words, rows)], own) / (np.linalg.norm(own.weights) or 1)
        for own in (query.words, query.past_words)
    )
    km = kilometres_from(segment.filter_columns.positions[rows], query.dense["position"])
    distance = _PER_LOG_KM * np.log1p(np.nan_to_num(km, nan=_UNKNOWN_KM))
    return (likeness - distance).astype(np.float32)
