import datetime

from google.protobuf import empty_pb2 as _empty_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from muse_jobs.v1 import records_pb2 as _records_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StoredSeeker(_message.Message):
    __slots__ = ("seeker", "gender")
    SEEKER_FIELD_NUMBER: _ClassVar[int]
    GENDER_FIELD_NUMBER: _ClassVar[int]
    seeker: _records_pb2.Seeker
    gender: str
    def __init__(self, seeker: _Optional[_Union[_records_pb2.Seeker, _Mapping]] = ..., gender: _Optional[str] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("request_id", "seeker_id", "ad_id", "kind", "time", "rating", "position")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        KIND_UNSPECIFIED: _ClassVar[Event.Kind]
        SHOWN: _ClassVar[Event.Kind]
        CLICKED: _ClassVar[Event.Kind]
        APPLIED: _ClassVar[Event.Kind]
        HIRED: _ClassVar[Event.Kind]
        DISMISSED: _ClassVar[Event.Kind]
        RATED_OVERALL: _ClassVar[Event.Kind]
        RATED_FIT: _ClassVar[Event.Kind]
        RATED_CHANCE: _ClassVar[Event.Kind]
    KIND_UNSPECIFIED: Event.Kind
    SHOWN: Event.Kind
    CLICKED: Event.Kind
    APPLIED: Event.Kind
    HIRED: Event.Kind
    DISMISSED: Event.Kind
    RATED_OVERALL: Event.Kind
    RATED_FIT: Event.Kind
    RATED_CHANCE: Event.Kind
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    SEEKER_ID_FIELD_NUMBER: _ClassVar[int]
    AD_ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    RATING_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    seeker_id: str
    ad_id: str
    kind: Event.Kind
    time: _timestamp_pb2.Timestamp
    rating: float
    position: int
    def __init__(self, request_id: _Optional[str] = ..., seeker_id: _Optional[str] = ..., ad_id: _Optional[str] = ..., kind: _Optional[_Union[Event.Kind, str]] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., rating: _Optional[float] = ..., position: _Optional[int] = ...) -> None: ...

class UpsertAdRequest(_message.Message):
    __slots__ = ("ad", "idempotency_key")
    AD_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    ad: _records_pb2.Ad
    idempotency_key: str
    def __init__(self, ad: _Optional[_Union[_records_pb2.Ad, _Mapping]] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class BatchUpsertAdsRequest(_message.Message):
    __slots__ = ("ads", "idempotency_key")
    ADS_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    ads: _containers.RepeatedCompositeFieldContainer[_records_pb2.Ad]
    idempotency_key: str
    def __init__(self, ads: _Optional[_Iterable[_Union[_records_pb2.Ad, _Mapping]]] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class GetAdRequest(_message.Message):
    __slots__ = ("ad_id",)
    AD_ID_FIELD_NUMBER: _ClassVar[int]
    ad_id: str
    def __init__(self, ad_id: _Optional[str] = ...) -> None: ...

class BatchGetAdsRequest(_message.Message):
    __slots__ = ("ad_ids",)
    AD_IDS_FIELD_NUMBER: _ClassVar[int]
    ad_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, ad_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class BatchGetAdsResponse(_message.Message):
    __slots__ = ("ads",)
    ADS_FIELD_NUMBER: _ClassVar[int]
    ads: _containers.RepeatedCompositeFieldContainer[_records_pb2.Ad]
    def __init__(self, ads: _Optional[_Iterable[_Union[_records_pb2.Ad, _Mapping]]] = ...) -> None: ...

class ListAdsRequest(_message.Message):
    __slots__ = ("page_size", "page_token")
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListAdsResponse(_message.Message):
    __slots__ = ("ads", "next_page_token")
    ADS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    ads: _containers.RepeatedCompositeFieldContainer[_records_pb2.Ad]
    next_page_token: str
    def __init__(self, ads: _Optional[_Iterable[_Union[_records_pb2.Ad, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class DeleteAdRequest(_message.Message):
    __slots__ = ("ad_id", "idempotency_key")
    AD_ID_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    ad_id: str
    idempotency_key: str
    def __init__(self, ad_id: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class BatchDeleteAdsRequest(_message.Message):
    __slots__ = ("ad_ids", "idempotency_key")
    AD_IDS_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    ad_ids: _containers.RepeatedScalarFieldContainer[str]
    idempotency_key: str
    def __init__(self, ad_ids: _Optional[_Iterable[str]] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class UpsertSeekerRequest(_message.Message):
    __slots__ = ("seeker", "idempotency_key")
    SEEKER_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    seeker: StoredSeeker
    idempotency_key: str
    def __init__(self, seeker: _Optional[_Union[StoredSeeker, _Mapping]] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class BatchUpsertSeekersRequest(_message.Message):
    __slots__ = ("seekers", "idempotency_key")
    SEEKERS_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    seekers: _containers.RepeatedCompositeFieldContainer[StoredSeeker]
    idempotency_key: str
    def __init__(self, seekers: _Optional[_Iterable[_Union[StoredSeeker, _Mapping]]] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class GetSeekerRequest(_message.Message):
    __slots__ = ("seeker_id",)
    SEEKER_ID_FIELD_NUMBER: _ClassVar[int]
    seeker_id: str
    def __init__(self, seeker_id: _Optional[str] = ...) -> None: ...

class BatchGetSeekersRequest(_message.Message):
    __slots__ = ("seeker_ids",)
    SEEKER_IDS_FIELD_NUMBER: _ClassVar[int]
    seeker_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, seeker_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class BatchGetSeekersResponse(_message.Message):
    __slots__ = ("seekers",)
    SEEKERS_FIELD_NUMBER: _ClassVar[int]
    seekers: _containers.RepeatedCompositeFieldContainer[StoredSeeker]
    def __init__(self, seekers: _Optional[_Iterable[_Union[StoredSeeker, _Mapping]]] = ...) -> None: ...

class ListSeekersRequest(_message.Message):
    __slots__ = ("page_size", "page_token")
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListSeekersResponse(_message.Message):
    __slots__ = ("seekers", "next_page_token")
    SEEKERS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    seekers: _containers.RepeatedCompositeFieldContainer[StoredSeeker]
    next_page_token: str
    def __init__(self, seekers: _Optional[_Iterable[_Union[StoredSeeker, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class DeleteSeekerRequest(_message.Message):
    __slots__ = ("seeker_id", "idempotency_key")
    SEEKER_ID_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    seeker_id: str
    idempotency_key: str
    def __init__(self, seeker_id: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class BatchDeleteSeekersRequest(_message.Message):
    __slots__ = ("seeker_ids", "idempotency_key")
    SEEKER_IDS_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    seeker_ids: _containers.RepeatedScalarFieldContainer[str]
    idempotency_key: str
    def __init__(self, seeker_ids: _Optional[_Iterable[str]] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class RecordEventsRequest(_message.Message):
    __slots__ = ("events",)
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ...) -> None: ...
