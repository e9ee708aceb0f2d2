"""Choosing the cheaper way to find one query's best ads: the exact scan, or HNSW.

How much a scan skips depends on the model and the ads, so its work is counted on calibration
queries, for each segment. Counting, unlike timing, gives every replica the same plan.
"""

from muse_jobs.index.methods import SearchMethod

# Only their ratios matter. `muse benchmark search` shows the planned cost beside the times.
_PER_CODE, _PER_VECTOR = 4.0, 25.0
_HNSW_PER_AD = 1_300.0

_FILTER_MARGIN = 1.25


def scan_cost(codes_read: float, vectors_read: float) -> float:
    return codes_read * _PER_CODE + vectors_read * _PER_VECTOR


def fetch_size(count: int, overfetch: float, passing_share: float, ads: int) -> int:
    """How many ads to fetch from the HNSW index, so that `count` good ones survive the filter."""
    dilution = min(_FILTER_MARGIN, 1 / passing_share) / passing_share
    return min(round(count * overfetch * dilution), ads)


def prefers_hnsw(method: SearchMethod, scan: float, fetch: int) -> bool:
    """Whether to fetch `fetch` ads from the HNSW index, and not to scan at that cost."""
    if method is SearchMethod.AUTO:
        return fetch * _HNSW_PER_AD < scan
    return method is SearchMethod.HNSW
