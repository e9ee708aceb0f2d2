"""Choosing the cheaper way to find one query's best ads: the exact scan, or HNSW."""

from muse_jobs.index.methods import SearchMethod

# Nanoseconds, from the national rows of `muse benchmark search`. Only their ratio matters.
_SCAN_PER_AD = 25.0
_HNSW_PER_AD = 2_500.0

_FILTER_MARGIN = 1.25


def fetch_size(count: int, overfetch: float, passing_share: float, ads: int) -> int:
    """How many ads to fetch from the HNSW index, so that `count` good ones survive the filter."""
    dilution = min(_FILTER_MARGIN, 1 / passing_share) / passing_share
    return min(round(count * overfetch * dilution), ads)


def prefers_hnsw(method: SearchMethod, eligible: float, fetch: int) -> bool:
    """Whether to fetch `fetch` ads from the HNSW index, and not to scan `eligible` ads."""
    if method is SearchMethod.AUTO:
        return fetch * _HNSW_PER_AD < eligible * _SCAN_PER_AD
    return method is SearchMethod.HNSW
