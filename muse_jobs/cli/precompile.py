"""A process that fills Numba's cache, by ranking one made-up ad with no model.

The first search after an install compiles for ten seconds. `muse demo` has that done on a spare
core while its first steps run.
"""

import os

import numpy as np
from scipy.sparse import csr_array

from muse_jobs.features.bags import terms_of
from muse_jobs.features.dense import DENSE
from muse_jobs.features.pairs import PAIR_FEATURES, pair_features
from muse_jobs.index.filters import FilterColumns
from muse_jobs.index.ordering import likeness_order
from muse_jobs.index.quantisation import QuantisedVectors
from muse_jobs.index.query import Query, QueryFilter
from muse_jobs.index.searcher import Searcher
from muse_jobs.index.segment import Segment
from muse_jobs.schema.table import Table


def precompile() -> None:
    """Only the arrays' types matter. The kernels that training needs come first."""
    vectors, embeddings = np.ones((1, 8), np.float32), np.ones((1, 2, 8), np.float32)
    dense, bag = np.zeros(1, DENSE), csr_array(vectors)
    columns, quantised = FilterColumns.of(Table(1, {})), QuantisedVectors.of(vectors)
    segment = Segment(vectors, embeddings, dense, bag, bag, bag, columns, quantised)
    filters = QueryFilter().excluding(["another"])
    query = Query(vectors[0], embeddings[0], dense[0], terms_of(bag, 0), filters=filters)
    searcher, rows = Searcher(segment, None), likeness_order(vectors)
    searcher.search([query])
    pair_features(query, [(segment, rows)], PAIR_FEATURES)
    searcher.all_scored(query)
    searcher.eligible(query, rows)


if __name__ == "__main__":
    os.nice(10)
    precompile()
