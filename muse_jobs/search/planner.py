"""Choosing the cheapest way to find one query's best ads."""

from enum import Enum, auto

from muse_jobs.options import SearchMethod

# Nanoseconds at a width of 128. Only their ratios matter.
_GATHER_AN_AD = 45.0
_STREAM_AN_AD = 16.0
"""Reading the vectors, which a batch does once."""
_MULTIPLY_AN_AD = 3.0
_FETCH_FROM_GRAPH = 1_500.0

_FILTER_MARGIN = 1.25


class Plan(Enum):
    GATHER = auto()
    """Score the eligible ads alone."""
    SCAN = auto()
    """Score every ad, in one matrix product with the rest of the batch."""
    GRAPH = auto()
    """Over-fetch from HNSW, then drop the ads that are not eligible."""


def fetch_size(count: int, overfetch: float, eligible: int, ads: int) -> int:
    """How many ads to ask the graph for, so that `count` good ones survive the filter."""
    dilution = min(_FILTER_MARGIN, ads / eligible) * ads / eligible
    return min(round(count * overfetch * dilution), ads)


def choose(method: SearchMethod, *, eligible: int, ads: int, batch: int, fetch: int | None) -> Plan:
    """`fetch` is `None` when there is no graph to use."""
    costs = {
        Plan.GATHER: eligible * _GATHER_AN_AD,
        Plan.SCAN: ads * (_STREAM_AN_AD / batch + _MULTIPLY_AN_AD),
    }
    if fetch is not None and method is not SearchMethod.EXACT:
        costs[Plan.GRAPH] = 0 if method is SearchMethod.HNSW else fetch * _FETCH_FROM_GRAPH
    return min(costs, key=costs.__getitem__)


def graph_can_win(method: SearchMethod, ads: int, fetch: int) -> bool:
    """Whether any query would take the graph: a lone one with no filter is the likeliest to."""
    return choose(method, eligible=ads, ads=ads, batch=1, fetch=fetch) is Plan.GRAPH
