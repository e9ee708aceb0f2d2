"""Where a name in a model or a snapshot differs from the one in the code."""

from pydantic import BaseModel

_STORED = {
    "categorical": "tokens",
    "dense": "facts",
    "epoch": "stamp",
    "filter_columns": "openings",
    "hnsw_overfetch": "graph_overfetch",
    "hnsw_recall": "graph_recall",
    "log_offset": "origin",
    "occupation_path": "lineage",
    "partitioning": "layout",
    "penalties": "prices",
    "past_categorical": "past_tokens",
    "quantised": "sketch",
    "reranker_embeddings": "layers",
    "text_embeddings": "meanings",
}


def stored_name(name: str) -> str:
    """Of a file, a tensor or a key. Every release must find what an earlier one wrote."""
    return _STORED.get(name, name)


class StoredRecord(
    BaseModel,
    frozen=True,
    alias_generator=stored_name,
    validate_by_name=True,
    serialize_by_alias=True,
):
    """A record whose JSON keys are the stored names of its fields."""
