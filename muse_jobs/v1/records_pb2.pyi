from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Seeker(_message.Message):
    __slots__ = ("seeker_id", "title", "occupation", "skills", "text", "latitude", "longitude", "wage", "hours", "education", "qualification", "experience_months", "languages", "licences", "tags", "other_occupations", "contracts", "max_distance_km", "age", "place")
    SEEKER_ID_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    OCCUPATION_FIELD_NUMBER: _ClassVar[int]
    SKILLS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    LATITUDE_FIELD_NUMBER: _ClassVar[int]
    LONGITUDE_FIELD_NUMBER: _ClassVar[int]
    WAGE_FIELD_NUMBER: _ClassVar[int]
    HOURS_FIELD_NUMBER: _ClassVar[int]
    EDUCATION_FIELD_NUMBER: _ClassVar[int]
    QUALIFICATION_FIELD_NUMBER: _ClassVar[int]
    EXPERIENCE_MONTHS_FIELD_NUMBER: _ClassVar[int]
    LANGUAGES_FIELD_NUMBER: _ClassVar[int]
    LICENCES_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    OTHER_OCCUPATIONS_FIELD_NUMBER: _ClassVar[int]
    CONTRACTS_FIELD_NUMBER: _ClassVar[int]
    MAX_DISTANCE_KM_FIELD_NUMBER: _ClassVar[int]
    AGE_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    seeker_id: str
    title: str
    occupation: str
    skills: _containers.RepeatedScalarFieldContainer[str]
    text: str
    latitude: float
    longitude: float
    wage: float
    hours: float
    education: float
    qualification: str
    experience_months: float
    languages: _containers.RepeatedScalarFieldContainer[str]
    licences: _containers.RepeatedScalarFieldContainer[str]
    tags: _containers.RepeatedScalarFieldContainer[str]
    other_occupations: _containers.RepeatedScalarFieldContainer[str]
    contracts: _containers.RepeatedScalarFieldContainer[str]
    max_distance_km: float
    age: float
    place: str
    def __init__(self, seeker_id: _Optional[str] = ..., title: _Optional[str] = ..., occupation: _Optional[str] = ..., skills: _Optional[_Iterable[str]] = ..., text: _Optional[str] = ..., latitude: _Optional[float] = ..., longitude: _Optional[float] = ..., wage: _Optional[float] = ..., hours: _Optional[float] = ..., education: _Optional[float] = ..., qualification: _Optional[str] = ..., experience_months: _Optional[float] = ..., languages: _Optional[_Iterable[str]] = ..., licences: _Optional[_Iterable[str]] = ..., tags: _Optional[_Iterable[str]] = ..., other_occupations: _Optional[_Iterable[str]] = ..., contracts: _Optional[_Iterable[str]] = ..., max_distance_km: _Optional[float] = ..., age: _Optional[float] = ..., place: _Optional[str] = ...) -> None: ...

class Ad(_message.Message):
    __slots__ = ("ad_id", "title", "occupation", "skills", "text", "latitude", "longitude", "wage", "hours", "education", "qualification", "experience_months", "languages", "licences", "tags", "contract", "region", "employer", "remote", "executive", "opens", "closes", "full_time", "place")
    AD_ID_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    OCCUPATION_FIELD_NUMBER: _ClassVar[int]
    SKILLS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    LATITUDE_FIELD_NUMBER: _ClassVar[int]
    LONGITUDE_FIELD_NUMBER: _ClassVar[int]
    WAGE_FIELD_NUMBER: _ClassVar[int]
    HOURS_FIELD_NUMBER: _ClassVar[int]
    EDUCATION_FIELD_NUMBER: _ClassVar[int]
    QUALIFICATION_FIELD_NUMBER: _ClassVar[int]
    EXPERIENCE_MONTHS_FIELD_NUMBER: _ClassVar[int]
    LANGUAGES_FIELD_NUMBER: _ClassVar[int]
    LICENCES_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    CONTRACT_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    EMPLOYER_FIELD_NUMBER: _ClassVar[int]
    REMOTE_FIELD_NUMBER: _ClassVar[int]
    EXECUTIVE_FIELD_NUMBER: _ClassVar[int]
    OPENS_FIELD_NUMBER: _ClassVar[int]
    CLOSES_FIELD_NUMBER: _ClassVar[int]
    FULL_TIME_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    ad_id: str
    title: str
    occupation: str
    skills: _containers.RepeatedScalarFieldContainer[str]
    text: str
    latitude: float
    longitude: float
    wage: float
    hours: float
    education: float
    qualification: str
    experience_months: float
    languages: _containers.RepeatedScalarFieldContainer[str]
    licences: _containers.RepeatedScalarFieldContainer[str]
    tags: _containers.RepeatedScalarFieldContainer[str]
    contract: str
    region: str
    employer: str
    remote: bool
    executive: bool
    opens: str
    closes: str
    full_time: bool
    place: str
    def __init__(self, ad_id: _Optional[str] = ..., title: _Optional[str] = ..., occupation: _Optional[str] = ..., skills: _Optional[_Iterable[str]] = ..., text: _Optional[str] = ..., latitude: _Optional[float] = ..., longitude: _Optional[float] = ..., wage: _Optional[float] = ..., hours: _Optional[float] = ..., education: _Optional[float] = ..., qualification: _Optional[str] = ..., experience_months: _Optional[float] = ..., languages: _Optional[_Iterable[str]] = ..., licences: _Optional[_Iterable[str]] = ..., tags: _Optional[_Iterable[str]] = ..., contract: _Optional[str] = ..., region: _Optional[str] = ..., employer: _Optional[str] = ..., remote: _Optional[bool] = ..., executive: _Optional[bool] = ..., opens: _Optional[str] = ..., closes: _Optional[str] = ..., full_time: _Optional[bool] = ..., place: _Optional[str] = ...) -> None: ...
