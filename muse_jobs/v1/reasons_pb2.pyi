from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Reasons(_message.Message):
    __slots__ = ("first_tier_score", "facet_scores", "distance", "wage", "skills", "contract", "licences")
    class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        VERDICT_UNSPECIFIED: _ClassVar[Reasons.Verdict]
        MET: _ClassVar[Reasons.Verdict]
        MISSED: _ClassVar[Reasons.Verdict]
        UNKNOWN: _ClassVar[Reasons.Verdict]
    VERDICT_UNSPECIFIED: Reasons.Verdict
    MET: Reasons.Verdict
    MISSED: Reasons.Verdict
    UNKNOWN: Reasons.Verdict
    class Distance(_message.Message):
        __slots__ = ("verdict", "km", "max_km", "remote")
        VERDICT_FIELD_NUMBER: _ClassVar[int]
        KM_FIELD_NUMBER: _ClassVar[int]
        MAX_KM_FIELD_NUMBER: _ClassVar[int]
        REMOTE_FIELD_NUMBER: _ClassVar[int]
        verdict: Reasons.Verdict
        km: float
        max_km: float
        remote: bool
        def __init__(self, verdict: _Optional[_Union[Reasons.Verdict, str]] = ..., km: _Optional[float] = ..., max_km: _Optional[float] = ..., remote: _Optional[bool] = ...) -> None: ...
    class Wage(_message.Message):
        __slots__ = ("verdict", "offered", "wanted")
        VERDICT_FIELD_NUMBER: _ClassVar[int]
        OFFERED_FIELD_NUMBER: _ClassVar[int]
        WANTED_FIELD_NUMBER: _ClassVar[int]
        verdict: Reasons.Verdict
        offered: float
        wanted: float
        def __init__(self, verdict: _Optional[_Union[Reasons.Verdict, str]] = ..., offered: _Optional[float] = ..., wanted: _Optional[float] = ...) -> None: ...
    class Contract(_message.Message):
        __slots__ = ("verdict", "offered", "wanted")
        VERDICT_FIELD_NUMBER: _ClassVar[int]
        OFFERED_FIELD_NUMBER: _ClassVar[int]
        WANTED_FIELD_NUMBER: _ClassVar[int]
        verdict: Reasons.Verdict
        offered: str
        wanted: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, verdict: _Optional[_Union[Reasons.Verdict, str]] = ..., offered: _Optional[str] = ..., wanted: _Optional[_Iterable[str]] = ...) -> None: ...
    class Requirements(_message.Message):
        __slots__ = ("verdict", "asked", "in_common", "lacking", "ad_inferred", "seeker_inferred")
        VERDICT_FIELD_NUMBER: _ClassVar[int]
        ASKED_FIELD_NUMBER: _ClassVar[int]
        IN_COMMON_FIELD_NUMBER: _ClassVar[int]
        LACKING_FIELD_NUMBER: _ClassVar[int]
        AD_INFERRED_FIELD_NUMBER: _ClassVar[int]
        SEEKER_INFERRED_FIELD_NUMBER: _ClassVar[int]
        verdict: Reasons.Verdict
        asked: _containers.RepeatedScalarFieldContainer[str]
        in_common: _containers.RepeatedScalarFieldContainer[str]
        lacking: _containers.RepeatedScalarFieldContainer[str]
        ad_inferred: bool
        seeker_inferred: bool
        def __init__(self, verdict: _Optional[_Union[Reasons.Verdict, str]] = ..., asked: _Optional[_Iterable[str]] = ..., in_common: _Optional[_Iterable[str]] = ..., lacking: _Optional[_Iterable[str]] = ..., ad_inferred: _Optional[bool] = ..., seeker_inferred: _Optional[bool] = ...) -> None: ...
    class FacetScoresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    FIRST_TIER_SCORE_FIELD_NUMBER: _ClassVar[int]
    FACET_SCORES_FIELD_NUMBER: _ClassVar[int]
    DISTANCE_FIELD_NUMBER: _ClassVar[int]
    WAGE_FIELD_NUMBER: _ClassVar[int]
    SKILLS_FIELD_NUMBER: _ClassVar[int]
    CONTRACT_FIELD_NUMBER: _ClassVar[int]
    LICENCES_FIELD_NUMBER: _ClassVar[int]
    first_tier_score: float
    facet_scores: _containers.ScalarMap[str, float]
    distance: Reasons.Distance
    wage: Reasons.Wage
    skills: Reasons.Requirements
    contract: Reasons.Contract
    licences: Reasons.Requirements
    def __init__(self, first_tier_score: _Optional[float] = ..., facet_scores: _Optional[_Mapping[str, float]] = ..., distance: _Optional[_Union[Reasons.Distance, _Mapping]] = ..., wage: _Optional[_Union[Reasons.Wage, _Mapping]] = ..., skills: _Optional[_Union[Reasons.Requirements, _Mapping]] = ..., contract: _Optional[_Union[Reasons.Contract, _Mapping]] = ..., licences: _Optional[_Union[Reasons.Requirements, _Mapping]] = ...) -> None: ...
