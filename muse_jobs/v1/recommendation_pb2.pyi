from muse_jobs.v1 import records_pb2 as _records_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RecommendRequest(_message.Message):
    __slots__ = ("seeker", "page_size", "filter", "history")
    SEEKER_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    seeker: _records_pb2.Seeker
    page_size: int
    filter: Filter
    history: _containers.RepeatedCompositeFieldContainer[PastAd]
    def __init__(self, seeker: _Optional[_Union[_records_pb2.Seeker, _Mapping]] = ..., page_size: _Optional[int] = ..., filter: _Optional[_Union[Filter, _Mapping]] = ..., history: _Optional[_Iterable[_Union[PastAd, _Mapping]]] = ...) -> None: ...

class Filter(_message.Message):
    __slots__ = ("max_distance_km", "regions", "contracts", "min_wage", "occupations", "excluded_ad_ids")
    MAX_DISTANCE_KM_FIELD_NUMBER: _ClassVar[int]
    REGIONS_FIELD_NUMBER: _ClassVar[int]
    CONTRACTS_FIELD_NUMBER: _ClassVar[int]
    MIN_WAGE_FIELD_NUMBER: _ClassVar[int]
    OCCUPATIONS_FIELD_NUMBER: _ClassVar[int]
    EXCLUDED_AD_IDS_FIELD_NUMBER: _ClassVar[int]
    max_distance_km: float
    regions: _containers.RepeatedScalarFieldContainer[str]
    contracts: _containers.RepeatedScalarFieldContainer[str]
    min_wage: float
    occupations: _containers.RepeatedScalarFieldContainer[str]
    excluded_ad_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, max_distance_km: _Optional[float] = ..., regions: _Optional[_Iterable[str]] = ..., contracts: _Optional[_Iterable[str]] = ..., min_wage: _Optional[float] = ..., occupations: _Optional[_Iterable[str]] = ..., excluded_ad_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class PastAd(_message.Message):
    __slots__ = ("ad", "date")
    AD_FIELD_NUMBER: _ClassVar[int]
    DATE_FIELD_NUMBER: _ClassVar[int]
    ad: _records_pb2.Ad
    date: str
    def __init__(self, ad: _Optional[_Union[_records_pb2.Ad, _Mapping]] = ..., date: _Optional[str] = ...) -> None: ...

class RecommendResponse(_message.Message):
    __slots__ = ("matches", "request_id", "model_id", "unavailable_regions")
    MATCHES_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    UNAVAILABLE_REGIONS_FIELD_NUMBER: _ClassVar[int]
    matches: _containers.RepeatedCompositeFieldContainer[Match]
    request_id: str
    model_id: str
    unavailable_regions: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, matches: _Optional[_Iterable[_Union[Match, _Mapping]]] = ..., request_id: _Optional[str] = ..., model_id: _Optional[str] = ..., unavailable_regions: _Optional[_Iterable[str]] = ...) -> None: ...

class Match(_message.Message):
    __slots__ = ("ad_id", "score")
    AD_ID_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    ad_id: str
    score: float
    def __init__(self, ad_id: _Optional[str] = ..., score: _Optional[float] = ...) -> None: ...
