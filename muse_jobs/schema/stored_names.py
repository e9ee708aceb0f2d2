"""Where a name in a model or a snapshot differs from the one in the code."""

_STORED = {
    "categorical": "tokens",
    "dense": "facts",
    "filter_columns": "openings",
    "occupation_path": "lineage",
    "quantised": "sketch",
    "reranker_embeddings": "layers",
    "text_embeddings": "meanings",
}


def stored_name(name: str) -> str:
    """Of a file, a tensor or a key. Every release must find what an earlier one wrote."""
    return _STORED.get(name, name)
