"""Sharing the 1,000 candidates among shard servers, by how many each is likely to hold.

A server that turns out to hold more than its share is asked again, so a poor guess costs only time.
"""

import math
from collections.abc import Collection, Mapping

from muse_jobs.features.geography import EARTH_RADIUS_KM
from muse_jobs.index.partitioning import ANYWHERE_SHARD
from muse_jobs.index.query import CANDIDATES

_MARGIN, _LEAST_SHARE = 1.3, 0.08
"""Asking again costs more than reranking a few hundred ads in vain."""
_HALVING_KM, _REMOTE_CLOSENESS = 12.0, 0.05


def share_of(shards: Collection[str], route: Mapping[str, float], ads: Mapping[str, int]) -> int:
    """How many candidates to ask of some of the shards of a `Router`'s route."""
    if len(shards) == len(route):
        return CANDIDATES
    likely = {
        shard: (ads[shard] + 1) * _closeness(shard, cosine) for shard, cosine in route.items()
    }
    share = sum(map(likely.__getitem__, shards)) / sum(likely.values())
    return min(round(CANDIDATES * (_MARGIN * share + _LEAST_SHARE)), CANDIDATES)


def _closeness(shard: str, cosine: float) -> float:
    """How likely an ad of a shard is to be a candidate, from the cosine to its nearest cell."""
    if math.isnan(cosine):
        return _REMOTE_CLOSENESS if shard == ANYWHERE_SHARD else 1.0
    return 1 / (1 + (EARTH_RADIUS_KM * math.acos(max(min(cosine, 1), -1)) / _HALVING_KM) ** 3)
