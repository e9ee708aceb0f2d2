"""A request for recommendations, once it has been checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from muse_jobs.features.history import MAX_PAST_ADS, Histories
from muse_jobs.index.keywords import Keywords
from muse_jobs.index.query import Query, QueryFilter
from muse_jobs.queries.reader import Understood
from muse_jobs.schema.columns import DATE, PastKind
from muse_jobs.schema.messages import read_stored_ad, read_value
from muse_jobs.v1.records_pb2 import Ad
from muse_server.gateway.paging import Paging

Row = dict[str, Any]
"""A seeker or an ad, as `Table.from_rows` takes it."""
CONTENT_KEY = "content_key"
"""In a past ad's row: the key under which its vector is kept."""


class PastEvent(NamedTuple):
    ad: Row
    day: float
    kind: PastKind


@dataclass(frozen=True)
class ParsedRequest:
    paging: Paging
    filters: QueryFilter = field(default_factory=QueryFilter)
    ad_fields: Sequence[str] = ()
    require_complete: bool = False
    include_reasons: bool = False
    ranker: str = ""
    """Empty leaves the choice to the gateway."""
    row: Row = field(default_factory=dict)
    """The seeker, or the ad if the ranker is `SIMILAR`."""
    stored_id: str = ""
    """Set if the row has to be read from the catalogue."""
    history: Sequence[PastEvent] = ()
    text: str = ""
    """The query, as typed."""
    keywords: Keywords | None = None
    understood: Understood | None = None
    """These two are set once the query has been read."""
    encoding_key: bytes | None = None
    encoded: Query | None = None
    """The key under which a stored seeker's encoding is kept, and the encoding if it has been."""

    @property
    def latest_past_ads(self) -> list[Row]:
        """Those of the history that a model reads."""
        ads = [event.ad for event in self.history]
        clicks = sum(event.kind is PastKind.CLICK for event in self.history)
        if max(clicks, len(ads) - clicks) <= MAX_PAST_ADS:
            return ads
        days = np.array([event.day for event in self.history], np.float64)
        events, kinds = np.arange(len(ads)), np.array([event.kind for event in self.history])
        kept = Histories.of_events(np.zeros_like(events), events, days, kinds, (1, len(ads)))
        return [ads[event] for event in kept.weights.indices]

    @property
    def is_encoded_as_stored(self) -> bool:
        """Whether the request adds nothing to the seeker that their encoding would depend on."""
        return not (self.text or self.history or self.filters.qualified_only)

    def with_ad(self, ad: Ad) -> Self:
        return replace(self, row=read_stored_ad(ad), filters=self.filters.excluding([ad.ad_id]))


def each_ad_once(history: Sequence[PastEvent]) -> list[PastEvent]:
    """Of an ad's events, an application outweighs a click, and otherwise the first given stays."""
    best: dict[str | int, PastEvent] = {}
    for number, event in enumerate(history):
        key = event.ad.get("ad_id") or number
        if key not in best or event.kind > best[key].kind:
            best[key] = event
    return [*best.values()]


def read_day(text: str, path: str) -> float:
    return read_value(text, DATE, path) if text else math.nan
