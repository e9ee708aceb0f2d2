"""Texts to unit vectors, through a sentence encoder that was exported to ONNX."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from tokenizers import Tokenizer

from muse_jobs.model.folder import TOKENIZER_FILE
from muse_jobs.model.runtimes import MAX_BATCH
from muse_jobs.numeric.arrays import Array, Floats

DEFAULT_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
HYBRID_ENCODER = "ibm-granite/granite-embedding-107m-multilingual"
NETWORK_FILE = "model.onnx"
_TOKENS_PER_CALL = 512
"""Few enough for the activations to stay in cache."""

Network = Callable[[Mapping[str, Array]], dict[str, Array]]


@dataclass(frozen=True)
class TextEncoder:
    tokenizer: Tokenizer
    network: Network
    threads: Executor | None = None
    """To spread the calls over cores."""

    @classmethod
    def open(cls, folder: Path, network: Network) -> Self:
        return cls(Tokenizer.from_file(str(folder / TOKENIZER_FILE)), network)

    def encode(
        self, texts: Sequence[str], advance: Callable[[int], None] = lambda done: None
    ) -> Floats:
        """[texts, width], for one text or more. A vector does not depend on the other texts.

        Texts with equally many tokens go together, so nothing is spent on padding.
        """
        tokens = [each.ids for each in self.tokenizer.encode_batch_fast(list(texts))]
        by_length = defaultdict(list)
        for row, ids in enumerate(tokens):
            by_length[len(ids)].append(row)
        batches = [
            rows[start : start + size]
            for length, rows in by_length.items()
            for size in [min(max(_TOKENS_PER_CALL // length, 1), MAX_BATCH)]
            for start in range(0, len(rows), size)
        ]

        def run(rows: list[int]) -> Floats:
            ids = np.array([tokens[row] for row in rows], np.int64)
            vectors = self.network({"input_ids": ids, "attention_mask": np.ones_like(ids)})
            advance(len(rows))
            return vectors["vectors"]

        vectors = np.concatenate(list((self.threads.map if self.threads else map)(run, batches)))
        return vectors[np.argsort(np.concatenate(batches))]


def unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-9))
