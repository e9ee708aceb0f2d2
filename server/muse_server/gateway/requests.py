"""Checking a request on arrival, so that a bad one never joins a batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from muse_jobs.errors import InvalidInputError
from muse_jobs.ranking.encoder import PastAds
from muse_jobs.search.query import Rules
from muse_jobs.search.shard import CANDIDATES
from muse_jobs.tables.columns import ADS, DATE, MAX_DISTANCE, SEEKERS, WAGE, Column, Kind
from muse_jobs.tables.messages import MessageReader, read_value
from muse_jobs.tables.table import Table
from muse_jobs.v1.recommendation_pb2 import PastAd, RecommendRequest

DEFAULT_PAGE_SIZE = 10
MAX_HISTORY = 100
MAX_FILTER_ITEMS = 1_000

_read_seeker = MessageReader(SEEKERS.columns)
_read_ad = MessageReader(ADS.columns)
_FILTER_COLUMNS = {
    "max_distance_km": MAX_DISTANCE,
    "min_wage": replace(WAGE, name="min_wage"),
} | {
    name: Column(name, Kind.LIST, items=MAX_FILTER_ITEMS)
    for name in ("regions", "contracts", "occupations", "excluded_ad_ids")
}


@dataclass(frozen=True)
class Ask:
    """A checked request. The seeker and the past ads are rows for `Table.from_rows`."""

    seeker: dict[str, Any]
    past_ads: list[dict[str, Any]]
    past_days: list[float]
    rules: Rules
    page_size: int


def read_request(request: RecommendRequest) -> Ask:
    if not request.HasField("seeker"):
        raise InvalidInputError("seeker is required")
    if request.page_size < 0:
        raise InvalidInputError("page_size must not be negative")
    if len(request.history) > MAX_HISTORY:
        raise InvalidInputError(f"history must have at most {MAX_HISTORY} items")
    past = [_read_past(event, f"history[{number}]") for number, event in enumerate(request.history)]
    return Ask(
        seeker=_read_seeker(request.seeker, "seeker"),
        past_ads=[ad for ad, _ in past],
        past_days=[day for _, day in past],
        rules=_read_rules(request),
        page_size=min(request.page_size or DEFAULT_PAGE_SIZE, CANDIDATES),
    )


def past_ads_of(asks: Sequence[Ask]) -> PastAds:
    return PastAds(
        ads=Table.from_rows([ad for ask in asks for ad in ask.past_ads]),
        owners=np.repeat(np.arange(len(asks)), [len(ask.past_ads) for ask in asks]),
        days=np.array([day for ask in asks for day in ask.past_days], np.float64),
    )


def _read_past(event: PastAd, path: str) -> tuple[dict[str, Any], float]:
    if not event.HasField("ad"):
        raise InvalidInputError(f"{path}.ad is required")
    day = read_value(event.date, DATE, path) if event.date else math.nan
    return _read_ad(event.ad, f"{path}.ad"), day


def _read_rules(request: RecommendRequest) -> Rules:
    rules = {}
    for field, given in request.filter.ListFields():
        value = read_value(given, _FILTER_COLUMNS[field.name], "filter")
        if isinstance(value, list):
            if len(value) < len(given):  # Dropping it could leave no rule at all.
                raise InvalidInputError(f"filter.{field.name} must not hold an empty item")
            value = tuple(value)
        rules[field.name] = value
    return Rules(**rules)
