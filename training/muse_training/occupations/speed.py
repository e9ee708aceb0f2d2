"""The exported encoder beside `SentenceTransformer.encode`, in speed and in accuracy."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import torch

from muse_jobs.cli.processes import usable_cores
from muse_jobs.errors import InvalidInputError
from muse_jobs.numeric.arrays import Floats
from muse_training.occupations.cache import CachedEncoder
from muse_training.occupations.encoder_export import load_encoder
from muse_training.occupations.taxonomy import Taxonomy


class Speed(NamedTuple):
    titles_a_second: float
    top_1: float


def compare_encoders(name: str, taxonomy: Taxonomy, source: str) -> dict[str, Speed]:
    """Both encode every preferred label, on every core. Those in `source` search the others."""
    labels = taxonomy.where(pl.col("preferred")).labels
    if labels["language"].n_unique() < 2 or source not in labels["language"]:
        raise InvalidInputError(f"this needs preferred labels in {source!r} and another language")
    torch.set_num_threads(usable_cores())
    encoders: dict[str, Callable[[list[str]], Floats]] = {
        "exported": CachedEncoder.of(name).text_encoder.encode,
        "sentence_transformers": partial(load_encoder(name).encode, normalize_embeddings=True),
    }
    texts, speeds = labels["label"].to_list(), {}
    for kind, encode in encoders.items():
        encode(texts[:64])
        started = time.perf_counter()
        vectors = encode(texts)
        rate = len(texts) / (time.perf_counter() - started)
        speeds[kind] = Speed(round(rate, 1), round(_top_1(labels, vectors, source), 4))
    return speeds


def _top_1(labels: pl.DataFrame, vectors: Floats, source: str) -> float:
    languages, codes = labels["language"].to_numpy(), labels["occupation"].to_numpy()
    right = []
    for language in set(languages) - {source}:
        searched = languages == language
        asked = (languages == source) & labels["occupation"].is_in(codes[searched]).to_numpy()
        best = (vectors[asked] @ vectors[searched].T).argmax(axis=1)
        right.append(codes[searched][best] == codes[asked])
    return float(np.concatenate(right).mean())
