from google.protobuf import field_mask_pb2 as _field_mask_pb2
from muse_jobs.v1 import reasons_pb2 as _reasons_pb2
from muse_jobs.v1 import records_pb2 as _records_pb2
from muse_jobs.v1 import titles_pb2 as _titles_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RecommendRequest(_message.Message):
    __slots__ = ("seeker", "page_size", "filter", "history", "seeker_id", "page_token", "ranker", "max_ads_per_employer", "ad_mask", "require_complete", "include_reasons", "query", "order", "keep_copies")
    class Order(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ORDER_UNSPECIFIED: _ClassVar[RecommendRequest.Order]
        RELEVANCE: _ClassVar[RecommendRequest.Order]
        DATE: _ClassVar[RecommendRequest.Order]
        DISTANCE: _ClassVar[RecommendRequest.Order]
    ORDER_UNSPECIFIED: RecommendRequest.Order
    RELEVANCE: RecommendRequest.Order
    DATE: RecommendRequest.Order
    DISTANCE: RecommendRequest.Order
    SEEKER_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    SEEKER_ID_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    RANKER_FIELD_NUMBER: _ClassVar[int]
    MAX_ADS_PER_EMPLOYER_FIELD_NUMBER: _ClassVar[int]
    AD_MASK_FIELD_NUMBER: _ClassVar[int]
    REQUIRE_COMPLETE_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_REASONS_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    ORDER_FIELD_NUMBER: _ClassVar[int]
    KEEP_COPIES_FIELD_NUMBER: _ClassVar[int]
    seeker: _records_pb2.Seeker
    page_size: int
    filter: Filter
    history: _containers.RepeatedCompositeFieldContainer[PastAd]
    seeker_id: str
    page_token: str
    ranker: str
    max_ads_per_employer: int
    ad_mask: _field_mask_pb2.FieldMask
    require_complete: bool
    include_reasons: bool
    query: str
    order: RecommendRequest.Order
    keep_copies: bool
    def __init__(self, seeker: _Optional[_Union[_records_pb2.Seeker, _Mapping]] = ..., page_size: _Optional[int] = ..., filter: _Optional[_Union[Filter, _Mapping]] = ..., history: _Optional[_Iterable[_Union[PastAd, _Mapping]]] = ..., seeker_id: _Optional[str] = ..., page_token: _Optional[str] = ..., ranker: _Optional[str] = ..., max_ads_per_employer: _Optional[int] = ..., ad_mask: _Optional[_Union[_field_mask_pb2.FieldMask, _Mapping]] = ..., require_complete: _Optional[bool] = ..., include_reasons: _Optional[bool] = ..., query: _Optional[str] = ..., order: _Optional[_Union[RecommendRequest.Order, str]] = ..., keep_copies: _Optional[bool] = ...) -> None: ...

class BatchRecommendRequest(_message.Message):
    __slots__ = ("requests",)
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[RecommendRequest]
    def __init__(self, requests: _Optional[_Iterable[_Union[RecommendRequest, _Mapping]]] = ...) -> None: ...

class BatchRecommendResponse(_message.Message):
    __slots__ = ("results",)
    class Failure(_message.Message):
        __slots__ = ("code", "message")
        CODE_FIELD_NUMBER: _ClassVar[int]
        MESSAGE_FIELD_NUMBER: _ClassVar[int]
        code: int
        message: str
        def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...
    class Result(_message.Message):
        __slots__ = ("response", "failure")
        RESPONSE_FIELD_NUMBER: _ClassVar[int]
        FAILURE_FIELD_NUMBER: _ClassVar[int]
        response: RecommendResponse
        failure: BatchRecommendResponse.Failure
        def __init__(self, response: _Optional[_Union[RecommendResponse, _Mapping]] = ..., failure: _Optional[_Union[BatchRecommendResponse.Failure, _Mapping]] = ...) -> None: ...
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[BatchRecommendResponse.Result]
    def __init__(self, results: _Optional[_Iterable[_Union[BatchRecommendResponse.Result, _Mapping]]] = ...) -> None: ...

class RecommendSimilarRequest(_message.Message):
    __slots__ = ("ad_id", "page_size", "filter", "page_token", "max_ads_per_employer", "ad_mask", "require_complete", "keep_copies")
    AD_ID_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    MAX_ADS_PER_EMPLOYER_FIELD_NUMBER: _ClassVar[int]
    AD_MASK_FIELD_NUMBER: _ClassVar[int]
    REQUIRE_COMPLETE_FIELD_NUMBER: _ClassVar[int]
    KEEP_COPIES_FIELD_NUMBER: _ClassVar[int]
    ad_id: str
    page_size: int
    filter: Filter
    page_token: str
    max_ads_per_employer: int
    ad_mask: _field_mask_pb2.FieldMask
    require_complete: bool
    keep_copies: bool
    def __init__(self, ad_id: _Optional[str] = ..., page_size: _Optional[int] = ..., filter: _Optional[_Union[Filter, _Mapping]] = ..., page_token: _Optional[str] = ..., max_ads_per_employer: _Optional[int] = ..., ad_mask: _Optional[_Union[_field_mask_pb2.FieldMask, _Mapping]] = ..., require_complete: _Optional[bool] = ..., keep_copies: _Optional[bool] = ...) -> None: ...

class Filter(_message.Message):
    __slots__ = ("max_distance_km", "regions", "contracts", "min_wage", "occupations", "excluded_ad_ids", "full_time", "remote", "published_since", "employers", "excluded_employers", "occupation_groups", "max_experience_months", "max_education", "qualified_only")
    MAX_DISTANCE_KM_FIELD_NUMBER: _ClassVar[int]
    REGIONS_FIELD_NUMBER: _ClassVar[int]
    CONTRACTS_FIELD_NUMBER: _ClassVar[int]
    MIN_WAGE_FIELD_NUMBER: _ClassVar[int]
    OCCUPATIONS_FIELD_NUMBER: _ClassVar[int]
    EXCLUDED_AD_IDS_FIELD_NUMBER: _ClassVar[int]
    FULL_TIME_FIELD_NUMBER: _ClassVar[int]
    REMOTE_FIELD_NUMBER: _ClassVar[int]
    PUBLISHED_SINCE_FIELD_NUMBER: _ClassVar[int]
    EMPLOYERS_FIELD_NUMBER: _ClassVar[int]
    EXCLUDED_EMPLOYERS_FIELD_NUMBER: _ClassVar[int]
    OCCUPATION_GROUPS_FIELD_NUMBER: _ClassVar[int]
    MAX_EXPERIENCE_MONTHS_FIELD_NUMBER: _ClassVar[int]
    MAX_EDUCATION_FIELD_NUMBER: _ClassVar[int]
    QUALIFIED_ONLY_FIELD_NUMBER: _ClassVar[int]
    max_distance_km: float
    regions: _containers.RepeatedScalarFieldContainer[str]
    contracts: _containers.RepeatedScalarFieldContainer[str]
    min_wage: float
    occupations: _containers.RepeatedScalarFieldContainer[str]
    excluded_ad_ids: _containers.RepeatedScalarFieldContainer[str]
    full_time: bool
    remote: bool
    published_since: str
    employers: _containers.RepeatedScalarFieldContainer[str]
    excluded_employers: _containers.RepeatedScalarFieldContainer[str]
    occupation_groups: _containers.RepeatedScalarFieldContainer[str]
    max_experience_months: float
    max_education: float
    qualified_only: bool
    def __init__(self, max_distance_km: _Optional[float] = ..., regions: _Optional[_Iterable[str]] = ..., contracts: _Optional[_Iterable[str]] = ..., min_wage: _Optional[float] = ..., occupations: _Optional[_Iterable[str]] = ..., excluded_ad_ids: _Optional[_Iterable[str]] = ..., full_time: _Optional[bool] = ..., remote: _Optional[bool] = ..., published_since: _Optional[str] = ..., employers: _Optional[_Iterable[str]] = ..., excluded_employers: _Optional[_Iterable[str]] = ..., occupation_groups: _Optional[_Iterable[str]] = ..., max_experience_months: _Optional[float] = ..., max_education: _Optional[float] = ..., qualified_only: _Optional[bool] = ...) -> None: ...

class Understood(_message.Message):
    __slots__ = ("occupation", "place", "radius_km", "filter", "words", "parts")
    class Place(_message.Message):
        __slots__ = ("name", "latitude", "longitude")
        NAME_FIELD_NUMBER: _ClassVar[int]
        LATITUDE_FIELD_NUMBER: _ClassVar[int]
        LONGITUDE_FIELD_NUMBER: _ClassVar[int]
        name: str
        latitude: float
        longitude: float
        def __init__(self, name: _Optional[str] = ..., latitude: _Optional[float] = ..., longitude: _Optional[float] = ...) -> None: ...
    class Part(_message.Message):
        __slots__ = ("field", "text")
        FIELD_FIELD_NUMBER: _ClassVar[int]
        TEXT_FIELD_NUMBER: _ClassVar[int]
        field: str
        text: str
        def __init__(self, field: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...
    OCCUPATION_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    RADIUS_KM_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    WORDS_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    occupation: _titles_pb2.Occupation
    place: Understood.Place
    radius_km: float
    filter: Filter
    words: str
    parts: _containers.RepeatedCompositeFieldContainer[Understood.Part]
    def __init__(self, occupation: _Optional[_Union[_titles_pb2.Occupation, _Mapping]] = ..., place: _Optional[_Union[Understood.Place, _Mapping]] = ..., radius_km: _Optional[float] = ..., filter: _Optional[_Union[Filter, _Mapping]] = ..., words: _Optional[str] = ..., parts: _Optional[_Iterable[_Union[Understood.Part, _Mapping]]] = ...) -> None: ...

class PastAd(_message.Message):
    __slots__ = ("ad", "date", "only_clicked")
    AD_FIELD_NUMBER: _ClassVar[int]
    DATE_FIELD_NUMBER: _ClassVar[int]
    ONLY_CLICKED_FIELD_NUMBER: _ClassVar[int]
    ad: _records_pb2.Ad
    date: str
    only_clicked: bool
    def __init__(self, ad: _Optional[_Union[_records_pb2.Ad, _Mapping]] = ..., date: _Optional[str] = ..., only_clicked: _Optional[bool] = ...) -> None: ...

class RecommendResponse(_message.Message):
    __slots__ = ("matches", "request_id", "model_id", "unavailable_regions", "next_page_token", "ad_fields_unavailable", "reasons_unavailable", "experiment", "arm", "stale_regions", "understood", "nearest_km", "seeker_place")
    MATCHES_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    UNAVAILABLE_REGIONS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    AD_FIELDS_UNAVAILABLE_FIELD_NUMBER: _ClassVar[int]
    REASONS_UNAVAILABLE_FIELD_NUMBER: _ClassVar[int]
    EXPERIMENT_FIELD_NUMBER: _ClassVar[int]
    ARM_FIELD_NUMBER: _ClassVar[int]
    STALE_REGIONS_FIELD_NUMBER: _ClassVar[int]
    UNDERSTOOD_FIELD_NUMBER: _ClassVar[int]
    NEAREST_KM_FIELD_NUMBER: _ClassVar[int]
    SEEKER_PLACE_FIELD_NUMBER: _ClassVar[int]
    matches: _containers.RepeatedCompositeFieldContainer[Match]
    request_id: str
    model_id: str
    unavailable_regions: _containers.RepeatedScalarFieldContainer[str]
    next_page_token: str
    ad_fields_unavailable: bool
    reasons_unavailable: bool
    experiment: str
    arm: str
    stale_regions: _containers.RepeatedScalarFieldContainer[str]
    understood: Understood
    nearest_km: float
    seeker_place: Understood.Place
    def __init__(self, matches: _Optional[_Iterable[_Union[Match, _Mapping]]] = ..., request_id: _Optional[str] = ..., model_id: _Optional[str] = ..., unavailable_regions: _Optional[_Iterable[str]] = ..., next_page_token: _Optional[str] = ..., ad_fields_unavailable: _Optional[bool] = ..., reasons_unavailable: _Optional[bool] = ..., experiment: _Optional[str] = ..., arm: _Optional[str] = ..., stale_regions: _Optional[_Iterable[str]] = ..., understood: _Optional[_Union[Understood, _Mapping]] = ..., nearest_km: _Optional[float] = ..., seeker_place: _Optional[_Union[Understood.Place, _Mapping]] = ...) -> None: ...

class Match(_message.Message):
    __slots__ = ("ad_id", "score", "ad", "reasons", "copies", "place")
    AD_ID_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    AD_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    COPIES_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    ad_id: str
    score: float
    ad: _records_pb2.Ad
    reasons: _reasons_pb2.Reasons
    copies: int
    place: Understood.Place
    def __init__(self, ad_id: _Optional[str] = ..., score: _Optional[float] = ..., ad: _Optional[_Union[_records_pb2.Ad, _Mapping]] = ..., reasons: _Optional[_Union[_reasons_pb2.Reasons, _Mapping]] = ..., copies: _Optional[int] = ..., place: _Optional[_Union[Understood.Place, _Mapping]] = ...) -> None: ...
