from muse_jobs.v1 import recommendation_pb2 as _recommendation_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DescribeRequest(_message.Message):
    __slots__ = ("known_coverages", "gateway")
    KNOWN_COVERAGES_FIELD_NUMBER: _ClassVar[int]
    GATEWAY_FIELD_NUMBER: _ClassVar[int]
    known_coverages: _containers.RepeatedScalarFieldContainer[str]
    gateway: str
    def __init__(self, known_coverages: _Optional[_Iterable[str]] = ..., gateway: _Optional[str] = ...) -> None: ...

class DescribeResponse(_message.Message):
    __slots__ = ("report", "coverages")
    class CoveragesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    REPORT_FIELD_NUMBER: _ClassVar[int]
    COVERAGES_FIELD_NUMBER: _ClassVar[int]
    report: str
    coverages: _containers.ScalarMap[str, str]
    def __init__(self, report: _Optional[str] = ..., coverages: _Optional[_Mapping[str, str]] = ...) -> None: ...

class SearchRequest(_message.Message):
    __slots__ = ("queries", "lane")
    QUERIES_FIELD_NUMBER: _ClassVar[int]
    LANE_FIELD_NUMBER: _ClassVar[int]
    queries: _containers.RepeatedCompositeFieldContainer[Query]
    lane: int
    def __init__(self, queries: _Optional[_Iterable[_Union[Query, _Mapping]]] = ..., lane: _Optional[int] = ...) -> None: ...

class Query(_message.Message):
    __slots__ = ("release_id", "shards", "ranker", "vector", "reranker_embeddings", "dense", "skills", "past_words", "past_categorical", "filter", "at", "trace", "far_regions", "cap", "caps_copies", "keywords", "words", "categorical", "licences", "depth")
    class TraceEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    RELEASE_ID_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    RANKER_FIELD_NUMBER: _ClassVar[int]
    VECTOR_FIELD_NUMBER: _ClassVar[int]
    RERANKER_EMBEDDINGS_FIELD_NUMBER: _ClassVar[int]
    DENSE_FIELD_NUMBER: _ClassVar[int]
    SKILLS_FIELD_NUMBER: _ClassVar[int]
    PAST_WORDS_FIELD_NUMBER: _ClassVar[int]
    PAST_CATEGORICAL_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    TRACE_FIELD_NUMBER: _ClassVar[int]
    FAR_REGIONS_FIELD_NUMBER: _ClassVar[int]
    CAP_FIELD_NUMBER: _ClassVar[int]
    CAPS_COPIES_FIELD_NUMBER: _ClassVar[int]
    KEYWORDS_FIELD_NUMBER: _ClassVar[int]
    WORDS_FIELD_NUMBER: _ClassVar[int]
    CATEGORICAL_FIELD_NUMBER: _ClassVar[int]
    LICENCES_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    release_id: str
    shards: _containers.RepeatedScalarFieldContainer[str]
    ranker: str
    vector: bytes
    reranker_embeddings: bytes
    dense: bytes
    skills: Terms
    past_words: Terms
    past_categorical: Terms
    filter: _recommendation_pb2.Filter
    at: int
    trace: _containers.ScalarMap[str, str]
    far_regions: _containers.RepeatedScalarFieldContainer[str]
    cap: int
    caps_copies: bool
    keywords: str
    words: Terms
    categorical: Terms
    licences: _containers.RepeatedScalarFieldContainer[str]
    depth: int
    def __init__(self, release_id: _Optional[str] = ..., shards: _Optional[_Iterable[str]] = ..., ranker: _Optional[str] = ..., vector: _Optional[bytes] = ..., reranker_embeddings: _Optional[bytes] = ..., dense: _Optional[bytes] = ..., skills: _Optional[_Union[Terms, _Mapping]] = ..., past_words: _Optional[_Union[Terms, _Mapping]] = ..., past_categorical: _Optional[_Union[Terms, _Mapping]] = ..., filter: _Optional[_Union[_recommendation_pb2.Filter, _Mapping]] = ..., at: _Optional[int] = ..., trace: _Optional[_Mapping[str, str]] = ..., far_regions: _Optional[_Iterable[str]] = ..., cap: _Optional[int] = ..., caps_copies: _Optional[bool] = ..., keywords: _Optional[str] = ..., words: _Optional[_Union[Terms, _Mapping]] = ..., categorical: _Optional[_Union[Terms, _Mapping]] = ..., licences: _Optional[_Iterable[str]] = ..., depth: _Optional[int] = ...) -> None: ...

class Terms(_message.Message):
    __slots__ = ("ids", "weights")
    IDS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    ids: bytes
    weights: bytes
    def __init__(self, ids: _Optional[bytes] = ..., weights: _Optional[bytes] = ...) -> None: ...

class SearchResponse(_message.Message):
    __slots__ = ("candidates",)
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    candidates: _containers.RepeatedCompositeFieldContainer[Candidates]
    def __init__(self, candidates: _Optional[_Iterable[_Union[Candidates, _Mapping]]] = ...) -> None: ...

class Candidates(_message.Message):
    __slots__ = ("ad_ids", "id_bytes", "first_scores", "final_scores", "employers", "stale", "fingerprints")
    AD_IDS_FIELD_NUMBER: _ClassVar[int]
    ID_BYTES_FIELD_NUMBER: _ClassVar[int]
    FIRST_SCORES_FIELD_NUMBER: _ClassVar[int]
    FINAL_SCORES_FIELD_NUMBER: _ClassVar[int]
    EMPLOYERS_FIELD_NUMBER: _ClassVar[int]
    STALE_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINTS_FIELD_NUMBER: _ClassVar[int]
    ad_ids: bytes
    id_bytes: int
    first_scores: bytes
    final_scores: bytes
    employers: bytes
    stale: bool
    fingerprints: bytes
    def __init__(self, ad_ids: _Optional[bytes] = ..., id_bytes: _Optional[int] = ..., first_scores: _Optional[bytes] = ..., final_scores: _Optional[bytes] = ..., employers: _Optional[bytes] = ..., stale: _Optional[bool] = ..., fingerprints: _Optional[bytes] = ...) -> None: ...

class GetInferredSkillsRequest(_message.Message):
    __slots__ = ("release_id", "digests")
    RELEASE_ID_FIELD_NUMBER: _ClassVar[int]
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    release_id: str
    digests: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, release_id: _Optional[str] = ..., digests: _Optional[_Iterable[int]] = ...) -> None: ...

class GetInferredSkillsResponse(_message.Message):
    __slots__ = ("skills",)
    class Skills(_message.Message):
        __slots__ = ("codes",)
        CODES_FIELD_NUMBER: _ClassVar[int]
        codes: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, codes: _Optional[_Iterable[str]] = ...) -> None: ...
    class SkillsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: GetInferredSkillsResponse.Skills
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[GetInferredSkillsResponse.Skills, _Mapping]] = ...) -> None: ...
    SKILLS_FIELD_NUMBER: _ClassVar[int]
    skills: _containers.MessageMap[int, GetInferredSkillsResponse.Skills]
    def __init__(self, skills: _Optional[_Mapping[int, GetInferredSkillsResponse.Skills]] = ...) -> None: ...
