"""The client of a MUSE job recommender.

The names in `__all__` and the `muse_jobs.v1` contract are public. Every other module is private.
"""

from muse_jobs.client.clients import AsyncClient, Client
from muse_jobs.client.connection import Tls
from muse_jobs.errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidInputError,
    MuseError,
    NotFoundError,
    OverloadedError,
    PermissionDeniedError,
    UnauthenticatedError,
    UnavailableError,
)
from muse_jobs.v1.catalogue_pb2 import Event, StoredSeeker
from muse_jobs.v1.reasons_pb2 import Reasons
from muse_jobs.v1.recommendation_pb2 import (
    Filter,
    Match,
    PastAd,
    RecommendRequest,
    RecommendResponse,
    Understood,
)
from muse_jobs.v1.records_pb2 import Ad, Seeker
from muse_jobs.v1.titles_pb2 import Occupation, Skill, SkillsMatch, TitleMatch

__all__ = [
    "Ad",
    "AsyncClient",
    "Client",
    "DeadlineExceededError",
    "Event",
    "FailedPreconditionError",
    "Filter",
    "InvalidInputError",
    "Match",
    "MuseError",
    "NotFoundError",
    "Occupation",
    "OverloadedError",
    "PastAd",
    "PermissionDeniedError",
    "Reasons",
    "RecommendRequest",
    "RecommendResponse",
    "Seeker",
    "Skill",
    "SkillsMatch",
    "StoredSeeker",
    "TitleMatch",
    "Tls",
    "UnauthenticatedError",
    "UnavailableError",
    "Understood",
]
