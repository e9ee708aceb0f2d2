"""Choosing the cheaper way to find one query's best ads: the exact scan, or HNSW."""

from muse_jobs.index.methods import SearchMethod

# Nanoseconds, from the national rows of `muse benchmark search`. Only their ratio matters.
_SCAN_PER_AD = 25.0
_FETCH_FROM_GRAPH = 2_500.0

_FILTER_MARGIN = 1.25


def fetch_size(count: int, overfetch: float, passing_share: float, ads: int) -> int:
    """How many ads to ask the graph for, so that `count` good ones survive the filter."""
    dilution = min(_FILTER_MARGIN, 1 / passing_share) / passing_share
    return min(round(count * overfetch * dilution), ads)


def takes_graph(method: SearchMethod, eligible: float, fetch: int) -> bool:
    """A query with no filter is the likeliest to: if that would not, no graph is needed."""
    if method is SearchMethod.AUTO:
        return fetch * _FETCH_FROM_GRAPH < eligible * _SCAN_PER_AD
    return method is SearchMethod.HNSW
