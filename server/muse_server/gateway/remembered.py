"""What one release has embedded, so that it need not embed it again. Answers are never kept."""

import threading
from collections.abc import Hashable, Iterable
from dataclasses import replace

from cachetools import LRUCache

from muse_jobs.index.embedded_ads import EmbeddedAd
from muse_jobs.index.query import QUERY_BAGS, Query, QueryFilter

_BYTES_OF_EACH = 48 << 20
_OVERHEAD_BYTES = 1_500
"""Of the objects around an entry's arrays."""


class Remembered:
    """A key names the content, so an entry never goes out of date. It only falls out of use."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ads = LRUCache[Hashable, EmbeddedAd](_BYTES_OF_EACH, _ad_bytes)
        self._seekers = LRUCache[Hashable, Query](_BYTES_OF_EACH, _query_bytes)

    def ads(self, keys: Iterable[Hashable]) -> list[EmbeddedAd | None]:
        with self._lock:
            return [*map(self._ads.get, keys)]

    def keep_ad(self, key: Hashable, ad: EmbeddedAd) -> None:
        with self._lock:
            self._ads[key] = ad.copy()

    def seeker(self, key: Hashable) -> Query | None:
        with self._lock:
            return self._seekers.get(key)

    def keep_seeker(self, key: Hashable, query: Query) -> None:
        """Its arrays are copied out of their batch's."""
        names = "vector", "reranker_embeddings", "dense", *QUERY_BAGS
        own = {name: getattr(query, name).copy() for name in names}
        with self._lock:
            self._seekers[key] = replace(query, filters=QueryFilter(), **own)


def _ad_bytes(ad: EmbeddedAd) -> int:
    return _OVERHEAD_BYTES + ad.vector.nbytes + 8 * (len(ad.words.ids) + len(ad.categorical.ids))


def _query_bytes(query: Query) -> int:
    terms = sum(len(getattr(query, name).ids) for name in QUERY_BAGS)
    return 2 * _OVERHEAD_BYTES + query.vector.nbytes + 8 * terms + 100 * len(query.clicked_ad_ids)
