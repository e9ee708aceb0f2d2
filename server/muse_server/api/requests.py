"""From a request's message to a `ParsedRequest`. A bad one is refused before it joins a batch."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from muse_jobs.errors import InvalidInputError
from muse_jobs.index.query import CANDIDATES, QueryFilter
from muse_jobs.ranking.rankers import NEAREST, NEWEST, RANKERS, SIMILAR
from muse_jobs.schema.columns import (
    DATE,
    EDUCATION,
    EXPERIENCE,
    MAX_DISTANCE,
    QUERY,
    WAGE,
    Column,
    Kind,
    PastKind,
)
from muse_jobs.schema.messages import read_ad, read_id, read_seeker, read_value
from muse_jobs.v1.recommendation_pb2 import (
    Filter,
    PastAd,
    RecommendRequest,
    RecommendSimilarRequest,
)
from muse_jobs.v1.records_pb2 import Ad
from muse_server.gateway.paging import Paging
from muse_server.gateway.parsed_request import (
    CONTENT_KEY,
    ParsedRequest,
    PastEvent,
    each_ad_once,
    read_day,
)

DEFAULT_PAGE_SIZE = 10
MAX_HISTORY = 100
MAX_FILTER_ITEMS = 1_000
MAX_EXPLAINED = 100

_FILTER_COLUMNS = {
    "max_distance_km": MAX_DISTANCE,
    "min_wage": replace(WAGE, name="min_wage"),
    "published_since": replace(DATE, name="published_since"),
    "max_experience_months": replace(EXPERIENCE, name="max_experience_months"),
    "max_education": replace(EDUCATION, name="max_education"),
    **{name: Column(name, Kind.FLAG) for name in ("full_time", "remote", "qualified_only")},
    **{
        field.name: Column(field.name, Kind.LIST, items=MAX_FILTER_ITEMS)
        for field in Filter.DESCRIPTOR.fields
        if field.is_repeated
    },
}
_ORDERS = {
    RecommendRequest.ORDER_UNSPECIFIED: "",
    RecommendRequest.RELEVANCE: "",
    RecommendRequest.DATE: NEWEST,
    RecommendRequest.DISTANCE: NEAREST,
}
_AD_FIELDS = tuple(Ad.DESCRIPTOR.fields_by_name)
_FREE_BETWEEN_PAGES = ("page_size", "page_token", "ad_mask", "include_reasons", "require_complete")


def read_request(request: RecommendRequest) -> ParsedRequest:
    if rule := request.query and QUERY.broken_rule([request.query]):
        raise InvalidInputError(f"query {rule}")
    text = QUERY.normalise(request.query)
    if request.HasField("seeker") and request.seeker_id:
        raise InvalidInputError("give seeker or seeker_id, not both")
    if not (request.HasField("seeker") or request.seeker_id or text):
        raise InvalidInputError("seeker is required, or seeker_id, or a query that is not blank")
    if (order := _ORDERS.get(request.order)) is None:
        raise InvalidInputError("order must be RELEVANCE, DATE or DISTANCE")
    if order and request.ranker:
        raise InvalidInputError("ranker must be empty unless the order is by relevance")
    if len(request.history) > MAX_HISTORY:
        raise InvalidInputError(f"history must have at most {MAX_HISTORY} items")
    if request.ranker and request.ranker not in RANKERS:
        raise InvalidInputError(f"ranker must be one of {', '.join(RANKERS)}")
    if request.include_reasons and request.page_size > MAX_EXPLAINED:
        raise InvalidInputError(f"page_size must be at most {MAX_EXPLAINED} with include_reasons")
    return _parse(
        request,
        ranker=order or request.ranker,
        text=text,
        include_reasons=request.include_reasons,
        row=read_seeker(request.seeker, "seeker"),
        stored_id=request.seeker_id and read_id(request.seeker_id, "seeker_id"),
        history=each_ad_once(
            [_read_past(each, f"history[{number}]") for number, each in enumerate(request.history)]
        ),
    )


def read_similar_request(request: RecommendSimilarRequest) -> ParsedRequest:
    return _parse(request, ranker=SIMILAR, stored_id=read_id(request.ad_id, "ad_id"))


def read_page_size(size: int, default: int = DEFAULT_PAGE_SIZE) -> int:
    if size < 0:
        raise InvalidInputError("page_size must not be negative")
    return min(size or default, CANDIDATES)


def _parse(request: RecommendRequest | RecommendSimilarRequest, **own: Any) -> ParsedRequest:
    """Uses the message up: what may change between pages is cleared, to fingerprint the rest."""
    size, cap, token = request.page_size, request.max_ads_per_employer, request.page_token
    paths, require_complete = request.ad_mask.paths[:], request.require_complete
    if cap < 0:
        raise InvalidInputError("max_ads_per_employer must not be negative")
    for name in _FREE_BETWEEN_PAGES:
        if name in request.DESCRIPTOR.fields_by_name:
            request.ClearField(name)
    content = request.SerializeToString(deterministic=True)
    paging = Paging.of(read_page_size(size), cap, content, token, not request.keep_copies)
    filters, ad_fields = _read_filter(request.filter), _read_mask(paths)
    return ParsedRequest(paging, filters, ad_fields, require_complete, **own)


def _read_mask(paths: Sequence[str]) -> Sequence[str]:
    if len(paths) > len(_AD_FIELDS) + 1 or not set(paths) <= {"*", *_AD_FIELDS}:
        raise InvalidInputError("ad_mask must list fields of Ad, each once, or be *")
    return _AD_FIELDS if "*" in paths else tuple(paths)


def _read_past(event: PastAd, path: str) -> PastEvent:
    if not event.HasField("ad"):
        raise InvalidInputError(f"{path}.ad is required")
    key = hashlib.blake2b(event.ad.SerializeToString(), digest_size=16).digest()
    ad = read_ad(event.ad, f"{path}.ad") | {CONTENT_KEY: key}
    kind = PastKind.CLICK if event.only_clicked else PastKind.APPLICATION
    return PastEvent(ad, read_day(event.date, path), kind)


def _read_filter(given_filter: Filter) -> QueryFilter:
    filters: dict[str, Any] = {}
    for descriptor, given in given_filter.ListFields():
        value = read_value(given, _FILTER_COLUMNS[descriptor.name], "filter")
        if isinstance(value, list):
            if len(value) < len(given):  # Dropping it could turn the filter off.
                raise InvalidInputError(f"filter.{descriptor.name} must not hold an empty item")
            value = tuple(value)
        filters[descriptor.name] = given if isinstance(given, str) else value
    return QueryFilter(**filters)
