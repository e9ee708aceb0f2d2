"""Where a name in a model or a snapshot differs from the one in the code."""

from pydantic import BaseModel

_STORED = {
    "categorical": "tokens",
    "categorical_ids": "tokens_ids",
    "categorical_weights": "tokens_weights",
    "dense": "facts",
    "embedded_ids": "known_ads",
    "epoch": "stamp",
    "filter_columns": "openings",
    "hnsw_overfetch": "graph_overfetch",
    "hnsw_recall": "graph_recall",
    "id_rows": "known",
    "log_offset": "origin",
    "occupation_path": "lineage",
    "partitioning": "layout",
    "past_categorical": "past_tokens",
    "penalties": "prices",
    "quantised": "sketch",
    "reranker_embeddings": "layers",
    "text_embeddings": "meanings",
}
_IN_CODE = {stored: name for name, stored in _STORED.items()}


def stored_name(name: str) -> str:
    """Of a file, a tensor or a key. Every release must find what an earlier one wrote."""
    return _STORED.get(name, name)


def code_name(stored: str) -> str:
    return _IN_CODE.get(stored, stored)


class StoredRecord(
    BaseModel,
    frozen=True,
    alias_generator=stored_name,
    validate_by_name=True,
    serialize_by_alias=True,
):
    """A record whose JSON keys are the stored names of its fields."""
