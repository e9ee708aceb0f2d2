"""The client of a MUSE job recommender.

The names in `__all__` and the `muse_jobs.v1` contract are public. Every other module is private.
"""

from muse_jobs.client import AsyncClient, Client
from muse_jobs.errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidInputError,
    MuseError,
    OverloadedError,
    UnavailableError,
)
from muse_jobs.v1.recommendation_pb2 import Filter, Match, PastAd, RecommendResponse
from muse_jobs.v1.records_pb2 import Ad, Seeker
from muse_jobs.v1.titles_pb2 import Occupation, TitleMatch

__all__ = [
    "Ad",
    "AsyncClient",
    "Client",
    "DeadlineExceededError",
    "FailedPreconditionError",
    "Filter",
    "InvalidInputError",
    "Match",
    "MuseError",
    "Occupation",
    "OverloadedError",
    "PastAd",
    "RecommendResponse",
    "Seeker",
    "TitleMatch",
    "UnavailableError",
]
