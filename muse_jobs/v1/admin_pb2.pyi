import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetStatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RollOutRequest(_message.Message):
    __slots__ = ("model_folder", "shards_folder")
    MODEL_FOLDER_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FOLDER_FIELD_NUMBER: _ClassVar[int]
    model_folder: str
    shards_folder: str
    def __init__(self, model_folder: _Optional[str] = ..., shards_folder: _Optional[str] = ...) -> None: ...

class RollBackRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ClusterStatus(_message.Message):
    __slots__ = ("release_id", "model_id", "shards", "other_servers", "triton_unavailable", "gateways", "model_train_time", "model_age_seconds", "releases", "unknown_in_requests", "unknown_in_ads", "fixed_date")
    RELEASE_ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    OTHER_SERVERS_FIELD_NUMBER: _ClassVar[int]
    TRITON_UNAVAILABLE_FIELD_NUMBER: _ClassVar[int]
    GATEWAYS_FIELD_NUMBER: _ClassVar[int]
    MODEL_TRAIN_TIME_FIELD_NUMBER: _ClassVar[int]
    MODEL_AGE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    RELEASES_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_IN_REQUESTS_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_IN_ADS_FIELD_NUMBER: _ClassVar[int]
    FIXED_DATE_FIELD_NUMBER: _ClassVar[int]
    release_id: str
    model_id: str
    shards: _containers.RepeatedCompositeFieldContainer[ShardStatus]
    other_servers: _containers.RepeatedCompositeFieldContainer[ReplicaStatus]
    triton_unavailable: bool
    gateways: _containers.RepeatedCompositeFieldContainer[GatewayStatus]
    model_train_time: _timestamp_pb2.Timestamp
    model_age_seconds: float
    releases: _containers.RepeatedCompositeFieldContainer[ReleaseResults]
    unknown_in_requests: UnknownShares
    unknown_in_ads: UnknownShares
    fixed_date: str
    def __init__(self, release_id: _Optional[str] = ..., model_id: _Optional[str] = ..., shards: _Optional[_Iterable[_Union[ShardStatus, _Mapping]]] = ..., other_servers: _Optional[_Iterable[_Union[ReplicaStatus, _Mapping]]] = ..., triton_unavailable: _Optional[bool] = ..., gateways: _Optional[_Iterable[_Union[GatewayStatus, _Mapping]]] = ..., model_train_time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., model_age_seconds: _Optional[float] = ..., releases: _Optional[_Iterable[_Union[ReleaseResults, _Mapping]]] = ..., unknown_in_requests: _Optional[_Union[UnknownShares, _Mapping]] = ..., unknown_in_ads: _Optional[_Union[UnknownShares, _Mapping]] = ..., fixed_date: _Optional[str] = ...) -> None: ...

class ReleaseResults(_message.Message):
    __slots__ = ("release_id", "model_id", "answers", "empty_answers", "matches", "shown", "clicks", "applications", "click_rate", "application_rate", "empty_share")
    RELEASE_ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    EMPTY_ANSWERS_FIELD_NUMBER: _ClassVar[int]
    MATCHES_FIELD_NUMBER: _ClassVar[int]
    SHOWN_FIELD_NUMBER: _ClassVar[int]
    CLICKS_FIELD_NUMBER: _ClassVar[int]
    APPLICATIONS_FIELD_NUMBER: _ClassVar[int]
    CLICK_RATE_FIELD_NUMBER: _ClassVar[int]
    APPLICATION_RATE_FIELD_NUMBER: _ClassVar[int]
    EMPTY_SHARE_FIELD_NUMBER: _ClassVar[int]
    release_id: str
    model_id: str
    answers: int
    empty_answers: int
    matches: int
    shown: int
    clicks: int
    applications: int
    click_rate: float
    application_rate: float
    empty_share: float
    def __init__(self, release_id: _Optional[str] = ..., model_id: _Optional[str] = ..., answers: _Optional[int] = ..., empty_answers: _Optional[int] = ..., matches: _Optional[int] = ..., shown: _Optional[int] = ..., clicks: _Optional[int] = ..., applications: _Optional[int] = ..., click_rate: _Optional[float] = ..., application_rate: _Optional[float] = ..., empty_share: _Optional[float] = ...) -> None: ...

class UnknownShares(_message.Message):
    __slots__ = ("words", "codes")
    WORDS_FIELD_NUMBER: _ClassVar[int]
    CODES_FIELD_NUMBER: _ClassVar[int]
    words: float
    codes: float
    def __init__(self, words: _Optional[float] = ..., codes: _Optional[float] = ...) -> None: ...

class GatewayStatus(_message.Message):
    __slots__ = ("host", "process_id", "address", "state", "release_id", "model_id", "failure")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STATE_UNSPECIFIED: _ClassVar[GatewayStatus.State]
        STARTING: _ClassVar[GatewayStatus.State]
        SERVING: _ClassVar[GatewayStatus.State]
        DRAINING: _ClassVar[GatewayStatus.State]
        DOWN: _ClassVar[GatewayStatus.State]
    STATE_UNSPECIFIED: GatewayStatus.State
    STARTING: GatewayStatus.State
    SERVING: GatewayStatus.State
    DRAINING: GatewayStatus.State
    DOWN: GatewayStatus.State
    HOST_FIELD_NUMBER: _ClassVar[int]
    PROCESS_ID_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    RELEASE_ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    host: str
    process_id: int
    address: str
    state: GatewayStatus.State
    release_id: str
    model_id: str
    failure: str
    def __init__(self, host: _Optional[str] = ..., process_id: _Optional[int] = ..., address: _Optional[str] = ..., state: _Optional[_Union[GatewayStatus.State, str]] = ..., release_id: _Optional[str] = ..., model_id: _Optional[str] = ..., failure: _Optional[str] = ...) -> None: ...

class ShardStatus(_message.Message):
    __slots__ = ("shard", "replicas")
    SHARD_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    shard: str
    replicas: _containers.RepeatedCompositeFieldContainer[ReplicaStatus]
    def __init__(self, shard: _Optional[str] = ..., replicas: _Optional[_Iterable[_Union[ReplicaStatus, _Mapping]]] = ...) -> None: ...

class ReplicaStatus(_message.Message):
    __slots__ = ("address", "state", "ads", "position", "lag_seconds", "catalogue_unavailable")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STATE_UNSPECIFIED: _ClassVar[ReplicaStatus.State]
        SERVING: _ClassVar[ReplicaStatus.State]
        LAGGING: _ClassVar[ReplicaStatus.State]
        DRAINING: _ClassVar[ReplicaStatus.State]
        DOWN: _ClassVar[ReplicaStatus.State]
        STRAY: _ClassVar[ReplicaStatus.State]
    STATE_UNSPECIFIED: ReplicaStatus.State
    SERVING: ReplicaStatus.State
    LAGGING: ReplicaStatus.State
    DRAINING: ReplicaStatus.State
    DOWN: ReplicaStatus.State
    STRAY: ReplicaStatus.State
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    ADS_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    LAG_SECONDS_FIELD_NUMBER: _ClassVar[int]
    CATALOGUE_UNAVAILABLE_FIELD_NUMBER: _ClassVar[int]
    address: str
    state: ReplicaStatus.State
    ads: int
    position: int
    lag_seconds: float
    catalogue_unavailable: bool
    def __init__(self, address: _Optional[str] = ..., state: _Optional[_Union[ReplicaStatus.State, str]] = ..., ads: _Optional[int] = ..., position: _Optional[int] = ..., lag_seconds: _Optional[float] = ..., catalogue_unavailable: _Optional[bool] = ...) -> None: ...
