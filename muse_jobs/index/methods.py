"""The ways to search a shard, by name."""

from enum import StrEnum


class SearchMethod(StrEnum):
    AUTO = "auto"
    EXACT = "exact"
    HNSW = "hnsw"
