"""Sorting searches by their cost, so that a cheap one never waits behind a costly one.

Each lane has its own queue and its own thread. The kernels release the GIL, so lanes share the
processor as separate programs would.
"""

from bisect import bisect_left

from muse_jobs.index.filters import has_other_filters
from muse_jobs.index.query import Query
from muse_jobs.ranking.rankers import Ranker

BATCH_SIZES = (32, 16, 2, 1)
"""Of each lane."""
_MOST_WORK = (600_000, 3_000_000, 15_000_000)
"""Of each lane but the last, in ads of a plain scan. The first is about a millisecond."""
_READING_EVERY_AD, _SCORING_EVERY_AD = 4, 50


def lane_of(query: Query, ranker: Ranker, ads: int) -> int:
    """`ads` is the size of the shards that the query visits."""
    if ranker.scores_every_ad and not (query.keywords and query.keywords.restricts):
        ads *= _SCORING_EVERY_AD
    elif query.keywords or query.cap or has_other_filters(query):
        ads *= _READING_EVERY_AD
    return bisect_left(_MOST_WORK, ads)
