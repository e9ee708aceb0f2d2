"""The client of a MUSE job recommender.

The names in `__all__` and the `muse_jobs.v1` contract are public. Every other module is private.
"""

from muse_jobs.client import AsyncClient, Client
from muse_jobs.errors import (
    DeadlineExceededError,
    InvalidInputError,
    MuseError,
    OverloadedError,
    UnavailableError,
)
from muse_jobs.v1.recommendation_pb2 import Filter, Match, PastAd, RecommendResponse
from muse_jobs.v1.records_pb2 import Ad, Seeker

__all__ = [
    "Ad",
    "AsyncClient",
    "Client",
    "DeadlineExceededError",
    "Filter",
    "InvalidInputError",
    "Match",
    "MuseError",
    "OverloadedError",
    "PastAd",
    "RecommendResponse",
    "Seeker",
    "UnavailableError",
]
