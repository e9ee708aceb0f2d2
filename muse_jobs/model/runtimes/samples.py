"""Random inputs that a model's networks accept, so that a runtime can be checked with no data."""

import numpy as np
from tokenizers import Tokenizer

from muse_jobs.features.featuriser import BAGS, Side
from muse_jobs.model.folder import (
    RERANKERS,
    SEEKER_TOWER,
    TITLE_ENCODER,
    TITLES_FOLDER,
    TOKENIZER_FILE,
    Model,
)
from muse_jobs.numeric.arrays import Array
from muse_jobs.schema.table import Table

_TERMS_PER_BAG = 32
_TOKENS_PER_TITLE = 8


def sample_inputs(model: Model, network: str, rows: int) -> dict[str, Array]:
    """The same at every call. A reranker's row is a seeker with a full list of candidates."""
    rng = np.random.default_rng(rows)
    if network in RERANKERS:
        return _candidates(model, rows, rng)
    if network == TITLE_ENCODER:
        tokenizer = Tokenizer.from_file(str(model.folder / TITLES_FOLDER / TOKENIZER_FILE))
        ids = rng.integers(tokenizer.get_vocab_size(), size=(rows, _TOKENS_PER_TITLE))
        return {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return _descriptions(model, "seeker" if network == SEEKER_TOWER else "ad", rows, rng)


def _candidates(model: Model, rows: int, rng: np.random.Generator) -> dict[str, Array]:
    embedding = model.card.settings["reranker"]["embedding"]
    candidates = model.rank_terms[RERANKERS[0]].shape[1]
    shapes = {
        "seeker": (rows, embedding),
        "ads": (rows, candidates, embedding),
        "pairs": (rows, candidates, len(model.card.pair_features)),
        "first_scores": (rows, candidates),
    }
    return {name: rng.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}


def _descriptions(
    model: Model, side: Side, rows: int, rng: np.random.Generator
) -> dict[str, Array]:
    blank = model.featuriser.featurise(Table.from_rows([{}]), side)
    inputs: dict[str, Array] = {
        name: rng.standard_normal((rows, blank.tower_inputs()[name].shape[1]), np.float32)
        for name in ("numbers", "meanings")
    }
    for bag in BAGS:
        lengths = rng.integers(1, _TERMS_PER_BAG + 1, (rows, 1))
        filled = np.arange(_TERMS_PER_BAG) < lengths
        inputs[f"{bag}_ids"] = rng.integers(blank.bags[bag].shape[1], size=filled.shape) * filled
        inputs[f"{bag}_weights"] = (filled / np.sqrt(lengths)).astype(np.float32)
    if side == "ad":
        return inputs | {
            "known": rng.integers(len(model.featuriser.known_ads.terms) + 1, size=(rows, 1))
        }
    past_ads = rng.integers(3, size=(rows, 1)).astype(np.float32)
    return inputs | {"history": rng.choice(model.probes, rows), "past_ads": past_ads}
