from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class MatchTitleRequest(_message.Message):
    __slots__ = ("title", "candidate_count")
    TITLE_FIELD_NUMBER: _ClassVar[int]
    CANDIDATE_COUNT_FIELD_NUMBER: _ClassVar[int]
    title: str
    candidate_count: int
    def __init__(self, title: _Optional[str] = ..., candidate_count: _Optional[int] = ...) -> None: ...

class BatchMatchTitlesRequest(_message.Message):
    __slots__ = ("titles", "candidate_count")
    TITLES_FIELD_NUMBER: _ClassVar[int]
    CANDIDATE_COUNT_FIELD_NUMBER: _ClassVar[int]
    titles: _containers.RepeatedScalarFieldContainer[str]
    candidate_count: int
    def __init__(self, titles: _Optional[_Iterable[str]] = ..., candidate_count: _Optional[int] = ...) -> None: ...

class BatchMatchTitlesResponse(_message.Message):
    __slots__ = ("matches",)
    MATCHES_FIELD_NUMBER: _ClassVar[int]
    matches: _containers.RepeatedCompositeFieldContainer[TitleMatch]
    def __init__(self, matches: _Optional[_Iterable[_Union[TitleMatch, _Mapping]]] = ...) -> None: ...

class TitleMatch(_message.Message):
    __slots__ = ("occupation", "candidates")
    OCCUPATION_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    occupation: Occupation
    candidates: _containers.RepeatedCompositeFieldContainer[Occupation]
    def __init__(self, occupation: _Optional[_Union[Occupation, _Mapping]] = ..., candidates: _Optional[_Iterable[_Union[Occupation, _Mapping]]] = ...) -> None: ...

class Occupation(_message.Message):
    __slots__ = ("code", "label", "confidence")
    CODE_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    code: str
    label: str
    confidence: float
    def __init__(self, code: _Optional[str] = ..., label: _Optional[str] = ..., confidence: _Optional[float] = ...) -> None: ...

class MatchSkillsRequest(_message.Message):
    __slots__ = ("text", "candidate_count")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    CANDIDATE_COUNT_FIELD_NUMBER: _ClassVar[int]
    text: str
    candidate_count: int
    def __init__(self, text: _Optional[str] = ..., candidate_count: _Optional[int] = ...) -> None: ...

class BatchMatchSkillsRequest(_message.Message):
    __slots__ = ("texts", "candidate_count")
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    CANDIDATE_COUNT_FIELD_NUMBER: _ClassVar[int]
    texts: _containers.RepeatedScalarFieldContainer[str]
    candidate_count: int
    def __init__(self, texts: _Optional[_Iterable[str]] = ..., candidate_count: _Optional[int] = ...) -> None: ...

class BatchMatchSkillsResponse(_message.Message):
    __slots__ = ("matches",)
    MATCHES_FIELD_NUMBER: _ClassVar[int]
    matches: _containers.RepeatedCompositeFieldContainer[SkillsMatch]
    def __init__(self, matches: _Optional[_Iterable[_Union[SkillsMatch, _Mapping]]] = ...) -> None: ...

class SkillsMatch(_message.Message):
    __slots__ = ("skills", "candidates")
    SKILLS_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    skills: _containers.RepeatedCompositeFieldContainer[Skill]
    candidates: _containers.RepeatedCompositeFieldContainer[Skill]
    def __init__(self, skills: _Optional[_Iterable[_Union[Skill, _Mapping]]] = ..., candidates: _Optional[_Iterable[_Union[Skill, _Mapping]]] = ...) -> None: ...

class Skill(_message.Message):
    __slots__ = ("code", "label", "confidence", "sentence")
    CODE_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    SENTENCE_FIELD_NUMBER: _ClassVar[int]
    code: str
    label: str
    confidence: float
    sentence: str
    def __init__(self, code: _Optional[str] = ..., label: _Optional[str] = ..., confidence: _Optional[float] = ..., sentence: _Optional[str] = ...) -> None: ...
