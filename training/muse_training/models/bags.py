"""Embedding a bag of terms, and the tables that such embeddings start from."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn

from muse_jobs.features.featuriser import Side
from muse_jobs.numeric.arrays import Floats
from muse_training.models.inputs import Inputs

_ROWS_FOR_AN_SVD = 100_000


class BagEmbedding(nn.Module):
    """The weighted sum of a bag's rows of a table. A bag with no offsets is padded."""

    def __init__(
        self, bag: str, table: Floats, *, learned: bool = True, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.bag = bag
        self.table = nn.Parameter(torch.tensor(table, dtype=torch.float32), requires_grad=learned)
        self.dropout = nn.Dropout(dropout)

    def forward(self, inputs: Inputs) -> Tensor:
        ids, weights = inputs[f"{self.bag}_ids"], inputs[f"{self.bag}_weights"]
        if torch.compiler.is_exporting():
            # `embedding_bag` would export as a slow loop. And ONNX Runtime's sum rounds differently
            # by batch shape, where a running sum gives a row the same bits in every batch.
            rows = nn.functional.embedding(ids, self.table) * weights[..., None]
            return rows.cumsum(dim=1)[:, -1]
        offsets = inputs.get(f"{self.bag}_offsets")
        weights = self.dropout(weights)
        starts = None if offsets is None else offsets[:-1]
        return nn.functional.embedding_bag(
            ids, self.table, starts, mode="sum", per_sample_weights=weights
        )


class BagFacet(nn.Module):
    """A facet of one bag: a table that both sides share, and a learned matrix between them."""

    def __init__(self, bag: str, table: Floats) -> None:
        super().__init__()
        self.width = table.shape[1]
        self.embedding = BagEmbedding(bag, table)
        self.between = nn.Parameter(torch.eye(self.width))

    def forward(self, inputs: Inputs, side: Side) -> Tensor:
        vectors = self.embedding(inputs)
        return vectors @ self.between if side == "ad" else vectors


def random_table(terms: int, width: int, rng: np.random.Generator) -> Floats:
    """Rows of about unit length, so inner products start as noisy cosines between bags."""
    return rng.standard_normal((terms, width), np.float32) / np.float32(np.sqrt(width))


def sampled(sides: Sequence[csr_array]) -> list[csr_array]:
    """Evenly, and enough for an SVD, which holds several vectors for each row."""
    step = -(-sum(side.shape[0] for side in sides) // _ROWS_FOR_AN_SVD)
    return [side[:: max(step, 1)] for side in sides]


def svd_table(sides: Sequence[csr_array], width: int, seed: int) -> Floats:
    """The leading right singular vectors of the bags of these sides."""
    bags = vstack(sides)
    *_, axes = randomized_svd(bags, min(width, *bags.shape), random_state=seed)
    return widened(axes.T, width)


def widened(table: Floats, width: int) -> Floats:
    return np.pad(table, ((0, 0), (0, width - table.shape[1]))).astype(np.float32)
