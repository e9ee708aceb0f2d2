"""Random inputs that a model's networks accept, so that a runtime can be checked with no data."""

import numpy as np
from tokenizers import Tokenizer

from muse_jobs.model.folder import TITLES_FOLDER, TOKENIZER_FILE, Model
from muse_jobs.model.signature import RERANKERS, TITLE_ENCODER
from muse_jobs.numeric.arrays import Array

_TERMS_PER_BAG = 32
_TOKENS_PER_TITLE = 8


def sample_inputs(model: Model, network: str, rows: int) -> dict[str, Array]:
    """The same at every call. A reranker's row is a seeker with a full list of candidates."""
    rng = np.random.default_rng(rows)
    length = _TOKENS_PER_TITLE if network == TITLE_ENCODER else _TERMS_PER_BAG
    if network in RERANKERS:
        length = model.rank_terms[network].shape[1]

    def sample(name: str, shape: tuple[int, ...]) -> Array:
        if name == "attention_mask":
            return np.ones(shape)
        if name.endswith("_ids") or name == "id_rows":
            return rng.integers(_table_rows(model, name), size=shape)
        values = rng.uniform(-1, 1, shape)
        # The zeros stand for a bag's padding, and for a seeker with no history.
        return values.clip(0) if name.endswith("_weights") or name == "past_ads" else values

    return {
        name: sample(name, tensor.shape_of(rows, length)).astype(tensor.dtype)
        for name, tensor in model.signature.networks[network].inputs.items()
    }


def _table_rows(model: Model, name: str) -> int:
    """The size of the embedding table that an input of ids points into."""
    if name == "input_ids":
        path = model.folder / TITLES_FOLDER / TOKENIZER_FILE
        return Tokenizer.from_file(str(path)).get_vocab_size()
    featuriser = model.featuriser
    if name == "id_rows":
        return len(featuriser.embedded_ids.terms) + 1
    bag = name.removesuffix("_ids")
    return (featuriser.grid if bag == "places" else getattr(featuriser, bag)).width
