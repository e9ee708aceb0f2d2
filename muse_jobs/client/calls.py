"""Each method of the clients: the RPC that its arguments become, and what it returns."""

import os
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from google.protobuf.field_mask_pb2 import FieldMask
from google.protobuf.message import Message

from muse_jobs.client.connection import PathLike
from muse_jobs.errors import InvalidInputError, MuseError, from_status
from muse_jobs.v1 import admin_pb2 as admin
from muse_jobs.v1 import catalogue_pb2 as catalogue
from muse_jobs.v1.admin_pb2_grpc import AdminServiceStub
from muse_jobs.v1.catalogue_pb2 import Event, StoredSeeker
from muse_jobs.v1.catalogue_pb2_grpc import CatalogueServiceStub
from muse_jobs.v1.recommendation_pb2 import (
    BatchRecommendRequest,
    BatchRecommendResponse,
    Filter,
    PastAd,
    RecommendRequest,
    RecommendResponse,
    RecommendSimilarRequest,
)
from muse_jobs.v1.recommendation_pb2_grpc import RecommendationServiceStub
from muse_jobs.v1.records_pb2 import Ad, Seeker
from muse_jobs.v1.titles_pb2 import (
    BatchMatchSkillsRequest,
    BatchMatchTitlesRequest,
    MatchSkillsRequest,
    MatchTitleRequest,
    SkillsMatch,
    TitleMatch,
)
from muse_jobs.v1.titles_pb2_grpc import TitleServiceStub

STUBS = RecommendationServiceStub, TitleServiceStub, CatalogueServiceStub, AdminServiceStub
ResultT = TypeVar("ResultT")
_ORDERS = {
    "relevance": RecommendRequest.ORDER_UNSPECIFIED,
    "date": RecommendRequest.DATE,
    "distance": RecommendRequest.DISTANCE,
}


@dataclass(frozen=True)
class Call(Generic[ResultT]):
    request: Message
    result_of: Callable[[Any], ResultT] = lambda response: response

    @property
    def method(self) -> str:
        return self.request.DESCRIPTOR.name.removesuffix("Request")


def recommend(
    seeker: Seeker | None = None,
    *,
    seeker_id: str = "",
    query: str = "",
    order: Literal["relevance", "date", "distance"] = "relevance",
    page_size: int = 10,
    page_token: str = "",
    filter: Filter | None = None,
    history: Iterable[PastAd] = (),
    ranker: str = "",
    max_ads_per_employer: int = 0,
    keep_copies: bool = False,
    ad_fields: Iterable[str] = (),
    include_reasons: bool = False,
    require_complete: bool = False,
) -> Call[RecommendResponse]:
    """The best open ads for a typed `query`, a `seeker` or the stored `seeker_id`, or for both."""
    if order not in _ORDERS:
        raise InvalidInputError(f"order must be one of {', '.join(_ORDERS)}")
    return Call(
        RecommendRequest(
            seeker=seeker,
            seeker_id=seeker_id,
            query=query,
            order=_ORDERS[order],
            page_size=page_size,
            page_token=page_token,
            filter=filter,
            history=history,
            ranker=ranker,
            max_ads_per_employer=max_ads_per_employer,
            keep_copies=keep_copies,
            ad_mask=FieldMask(paths=_listed(ad_fields, "ad_fields")),
            include_reasons=include_reasons,
            require_complete=require_complete,
        )
    )


def recommend_batch(
    requests: Iterable[RecommendRequest],
) -> Call[list[RecommendResponse | MuseError]]:
    """Up to 100 answers in one call. A request that failed has its error in its place."""
    return Call(BatchRecommendRequest(requests=requests), _outcomes)


def recommend_similar(
    ad_id: str,
    *,
    page_size: int = 10,
    page_token: str = "",
    filter: Filter | None = None,
    max_ads_per_employer: int = 0,
    keep_copies: bool = False,
    ad_fields: Iterable[str] = (),
    require_complete: bool = False,
) -> Call[RecommendResponse]:
    """The open ads most like a stored ad."""
    return Call(
        RecommendSimilarRequest(
            ad_id=ad_id,
            page_size=page_size,
            page_token=page_token,
            filter=filter,
            max_ads_per_employer=max_ads_per_employer,
            keep_copies=keep_copies,
            ad_mask=FieldMask(paths=_listed(ad_fields, "ad_fields")),
            require_complete=require_complete,
        )
    )


def match_title(title: str, *, candidate_count: int = 0) -> Call[TitleMatch]:
    """The title's occupation. With no match, `HasField("occupation")` is false."""
    return Call(MatchTitleRequest(title=title, candidate_count=candidate_count))


def match_titles(titles: Iterable[str], *, candidate_count: int = 0) -> Call[list[TitleMatch]]:
    """`match_title` for up to 256 titles in one call."""
    request = BatchMatchTitlesRequest(
        titles=_listed(titles, "titles"), candidate_count=candidate_count
    )
    return Call(request, _items("matches"))


def match_skills(text: str, *, candidate_count: int = 0) -> Call[SkillsMatch]:
    """The skills that the text shows, each with its sentence."""
    return Call(MatchSkillsRequest(text=text, candidate_count=candidate_count))


def match_skills_batch(
    texts: Iterable[str], *, candidate_count: int = 0
) -> Call[list[SkillsMatch]]:
    """`match_skills` for up to 16 texts in one call."""
    request = BatchMatchSkillsRequest(
        texts=_listed(texts, "texts"), candidate_count=candidate_count
    )
    return Call(request, _items("matches"))


def upsert_ads(ads: Iterable[Ad], *, idempotency_key: str = "") -> Call[None]:
    """Creates or replaces up to 1,000 ads, all or none."""
    return _write(catalogue.BatchUpsertAdsRequest(ads=ads), idempotency_key)


def get_ad(ad_id: str) -> Call[Ad]:
    """Raises `NotFoundError` if there is none."""
    return Call(catalogue.GetAdRequest(ad_id=ad_id))


def get_ads(ad_ids: Iterable[str]) -> Call[list[Ad]]:
    """Those that are stored, in the order asked."""
    return Call(catalogue.BatchGetAdsRequest(ad_ids=_listed(ad_ids, "ad_ids")), _items("ads"))


def list_ads(*, page_size: int = 100, page_token: str = "") -> Call[catalogue.ListAdsResponse]:
    """One page of `ads`, with its `next_page_token`."""
    return Call(catalogue.ListAdsRequest(page_size=page_size, page_token=page_token))


def delete_ads(ad_ids: Iterable[str], *, idempotency_key: str = "") -> Call[None]:
    """Withdraws up to 1,000 ads, stored or not."""
    request = catalogue.BatchDeleteAdsRequest(ad_ids=_listed(ad_ids, "ad_ids"))
    return _write(request, idempotency_key)


def upsert_seekers(
    seekers: Iterable[Seeker | StoredSeeker], *, idempotency_key: str = ""
) -> Call[None]:
    """Creates or replaces up to 1,000 seekers, all or none."""
    stored = (StoredSeeker(seeker=each) if isinstance(each, Seeker) else each for each in seekers)
    return _write(catalogue.BatchUpsertSeekersRequest(seekers=stored), idempotency_key)


def get_seeker(seeker_id: str) -> Call[StoredSeeker]:
    """Raises `NotFoundError` if there is none."""
    return Call(catalogue.GetSeekerRequest(seeker_id=seeker_id))


def get_seekers(seeker_ids: Iterable[str]) -> Call[list[StoredSeeker]]:
    """Those that are stored, in the order asked."""
    request = catalogue.BatchGetSeekersRequest(seeker_ids=_listed(seeker_ids, "seeker_ids"))
    return Call(request, _items("seekers"))


def list_seekers(
    *, page_size: int = 100, page_token: str = ""
) -> Call[catalogue.ListSeekersResponse]:
    """One page of `seekers`, with its `next_page_token`."""
    return Call(catalogue.ListSeekersRequest(page_size=page_size, page_token=page_token))


def delete_seekers(seeker_ids: Iterable[str], *, idempotency_key: str = "") -> Call[None]:
    """Erases up to 1,000 seekers with their events and earlier profiles."""
    request = catalogue.BatchDeleteSeekersRequest(seeker_ids=_listed(seeker_ids, "seeker_ids"))
    return _write(request, idempotency_key)


def record_events(events: Iterable[Event]) -> Call[None]:
    """Up to 1,000, all or none. Recording an event again changes nothing."""
    return Call(catalogue.RecordEventsRequest(events=events), _nothing)


def status() -> Call[admin.ClusterStatus]:
    """Each shard's replicas, ads and lag, the model's age, and each release's results."""
    return Call(admin.GetStatusRequest())


def roll_out(model: PathLike, shards: PathLike) -> Call[admin.ClusterStatus]:
    """Moves the traffic to the release in these folders: absolute paths on the servers."""
    return Call(
        admin.RollOutRequest(model_folder=os.fspath(model), shards_folder=os.fspath(shards))
    )


def roll_back() -> Call[admin.ClusterStatus]:
    """Moves the traffic to the release that served before."""
    return Call(admin.RollBackRequest())


def _write(request: Any, idempotency_key: str) -> Call[None]:
    request.idempotency_key = idempotency_key or uuid.uuid4().hex
    return Call(request, _nothing)


def _listed(texts: Iterable[str], name: str) -> Iterable[str]:
    if isinstance(texts, str):  # Protobuf would take it for a list of letters.
        raise InvalidInputError(f"{name} must be a list, not one string")
    return texts


def _items(field: str) -> Callable[[Message], list[Any]]:
    return lambda response: list(getattr(response, field))


def _nothing(_: Message) -> None:
    return None


def _outcomes(batch: BatchRecommendResponse) -> list[RecommendResponse | MuseError]:
    return [
        from_status(each.failure.code, each.failure.message)
        if each.HasField("failure")
        else each.response
        for each in batch.results
    ]
