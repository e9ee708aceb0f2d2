"""Checking a request on arrival, so that a bad one never joins a batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from muse_jobs.errors import InvalidInputError
from muse_jobs.index.encoder import PastAds
from muse_jobs.index.query import QueryFilter
from muse_jobs.index.searcher import CANDIDATES
from muse_jobs.ranking.rankers import RANKERS, SIMILAR
from muse_jobs.schema.columns import DATE, MAX_DISTANCE, WAGE, Column, Kind
from muse_jobs.schema.messages import (
    read_ad,
    read_id,
    read_seeker,
    read_stored_ad,
    read_stored_seeker,
    read_value,
)
from muse_jobs.schema.table import Table
from muse_jobs.v1.recommendation_pb2 import (
    Filter,
    PastAd,
    RecommendRequest,
    RecommendSimilarRequest,
)
from muse_jobs.v1.records_pb2 import Ad
from muse_server.catalogue.seekers import Profile
from muse_server.gateway.paging import Paging

DEFAULT_PAGE_SIZE = 10
MAX_HISTORY = 100
MAX_FILTER_ITEMS = 1_000
MAX_EXPLAINED = 100

_FILTER_COLUMNS = {
    "max_distance_km": MAX_DISTANCE,
    "min_wage": replace(WAGE, name="min_wage"),
} | {
    name: Column(name, Kind.LIST, items=MAX_FILTER_ITEMS)
    for name in ("regions", "contracts", "occupations", "excluded_ad_ids")
}
_AD_FIELDS = tuple(Ad.DESCRIPTOR.fields_by_name)
_FREE_BETWEEN_PAGES = ("page_size", "page_token", "ad_mask", "include_reasons", "require_complete")
Row = dict[str, Any]


@dataclass(frozen=True)
class ParsedRequest:
    """A checked request. The subject and the past ads are rows for `Table.from_rows`."""

    filters: QueryFilter
    paging: Paging
    ad_fields: Sequence[str]
    require_complete: bool
    ranker: str = ""
    subject: Row = field(default_factory=dict)
    """The seeker; or, for the ranker `SIMILAR`, the ad."""
    stored_id: str = ""
    """If the subject has yet to be fetched from the catalogue."""
    past: Sequence[tuple[Row, float]] = ()
    """Ads and their days."""
    include_reasons: bool = False

    def with_profile(self, profile: Profile) -> "ParsedRequest":
        sent = {ad.get("ad_id") for ad, _ in self.past}
        stored = [
            (read_stored_ad(each.ad), _read_day(each, "history"))
            for each in profile.history
            if each.ad.ad_id not in sent
        ]
        return replace(
            self,
            subject=read_stored_seeker(profile.seeker),
            past=[*self.past, *stored],
            filters=self.filters.excluding(profile.left_out),
        )

    def with_ad(self, ad: Ad) -> "ParsedRequest":
        return replace(self, subject=read_stored_ad(ad), filters=self.filters.excluding([ad.ad_id]))


def read_request(request: RecommendRequest) -> ParsedRequest:
    if request.HasField("seeker") == bool(request.seeker_id):
        both = request.HasField("seeker")
        raise InvalidInputError(
            "give seeker or seeker_id, not both" if both else "seeker is required, or seeker_id"
        )
    if len(request.history) > MAX_HISTORY:
        raise InvalidInputError(f"history must have at most {MAX_HISTORY} items")
    if request.ranker and request.ranker not in RANKERS:
        raise InvalidInputError(f"ranker must be one of {', '.join(RANKERS)}")
    if request.include_reasons and request.page_size > MAX_EXPLAINED:
        raise InvalidInputError(f"page_size must be at most {MAX_EXPLAINED} with include_reasons")
    return _ask(
        request,
        ranker=request.ranker,
        include_reasons=request.include_reasons,
        subject=read_seeker(request.seeker, "seeker"),
        stored_id=request.seeker_id and read_id(request.seeker_id, "seeker_id"),
        past=[
            _read_past(each, f"history[{number}]") for number, each in enumerate(request.history)
        ],
    )


def read_similar_request(request: RecommendSimilarRequest) -> ParsedRequest:
    return _ask(request, ranker=SIMILAR, stored_id=read_id(request.ad_id, "ad_id"))


def read_page_size(size: int, default: int = DEFAULT_PAGE_SIZE) -> int:
    if size < 0:
        raise InvalidInputError("page_size must not be negative")
    return min(size or default, CANDIDATES)


def past_ads_of(asks: Sequence[ParsedRequest]) -> PastAds:
    return PastAds(
        ads=Table.from_rows([ad for ask in asks for ad, _ in ask.past]),
        owners=np.repeat(np.arange(len(asks)), [len(ask.past) for ask in asks]),
        days=np.array([day for ask in asks for _, day in ask.past], np.float64),
    )


def _ask(request: RecommendRequest | RecommendSimilarRequest, **own: Any) -> ParsedRequest:
    if request.max_ads_per_employer < 0:
        raise InvalidInputError("max_ads_per_employer must not be negative")
    question = type(request).FromString(request.SerializeToString())
    for name in _FREE_BETWEEN_PAGES:
        if name in question.DESCRIPTOR.fields_by_name:
            question.ClearField(name)
    paging = Paging.of(
        read_page_size(request.page_size),
        request.max_ads_per_employer,
        question.SerializeToString(deterministic=True),
        request.page_token,
    )
    filters, mask = _read_filter(request.filter), _read_mask(request.ad_mask.paths)
    return ParsedRequest(filters, paging, mask, request.require_complete, **own)


def _read_mask(paths: Sequence[str]) -> Sequence[str]:
    if len(paths) > len(_AD_FIELDS) + 1 or not set(paths) <= {"*", *_AD_FIELDS}:
        raise InvalidInputError("ad_mask must list fields of Ad, each once, or be *")
    return _AD_FIELDS if "*" in paths else tuple(paths)


def _read_past(event: PastAd, path: str) -> tuple[Row, float]:
    if not event.HasField("ad"):
        raise InvalidInputError(f"{path}.ad is required")
    return read_ad(event.ad, f"{path}.ad"), _read_day(event, path)


def _read_day(event: PastAd, path: str) -> float:
    return read_value(event.date, DATE, path) if event.date else math.nan


def _read_filter(given_filter: Filter) -> QueryFilter:
    filters = {}
    for descriptor, given in given_filter.ListFields():
        value = read_value(given, _FILTER_COLUMNS[descriptor.name], "filter")
        if isinstance(value, list):
            if len(value) < len(given):  # Dropping it could leave no rule at all.
                raise InvalidInputError(f"filter.{descriptor.name} must not hold an empty item")
            value = tuple(value)
        filters[descriptor.name] = value
    return QueryFilter(**filters)
