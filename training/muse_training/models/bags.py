"""Embedding a bag of terms, and the tables that such embeddings start from."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn

from muse_jobs.features.geography import Grid, distance_km
from muse_jobs.numeric.arrays import Floats

Inputs = dict[str, Tensor]
"""A tower's tensors by their ONNX names; see `Features.tower_inputs`."""

_KERNEL_SPACINGS = 3.0


class BagEmbedding(nn.Module):
    """The weighted sum of a padded bag's rows of a table."""

    def __init__(
        self, bag: str, table: Floats, *, learned: bool = True, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.bag = bag
        self.table = nn.Parameter(torch.tensor(table, dtype=torch.float32), requires_grad=learned)
        self.dropout = nn.Dropout(dropout)

    def forward(self, inputs: Inputs) -> Tensor:
        ids, weights = inputs[f"{self.bag}_ids"], self.dropout(inputs[f"{self.bag}_weights"])
        if torch.compiler.is_exporting():
            # `embedding_bag` would export as a slow loop. And ONNX Runtime's sum rounds differently
            # by batch shape, where a running sum gives a row the same bits in every batch.
            rows = nn.functional.embedding(ids, self.table) * weights[..., None]
            return rows.cumsum(dim=1)[:, -1]
        filled = weights != 0
        lengths = filled.sum(dim=1)
        return nn.functional.embedding_bag(
            ids[filled],
            self.table,
            lengths.cumsum(0) - lengths,
            mode="sum",
            per_sample_weights=weights[filled],
        )


def random_table(terms: int, width: int, rng: np.random.Generator) -> Floats:
    """Rows of about unit length, so inner products start as noisy cosines between bags."""
    return rng.standard_normal((terms, width), np.float32) / np.float32(np.sqrt(width))


def svd_table(sides: Sequence[csr_array], width: int, seed: int) -> Floats:
    """The leading right singular vectors of the bags of these sides."""
    bags = vstack(sides)
    *_, axes = randomized_svd(bags, min(width, *bags.shape), random_state=seed)
    return _widened(axes.T, width)


def nearness_table(grid: Grid, width: int, seed: int) -> Floats:
    """Rows whose inner products fall with the distance between their reference points."""
    kilometres = distance_km(grid.positions @ grid.positions.T)
    kernel = np.exp(-kilometres / (_KERNEL_SPACINGS * grid.spacing_km))
    axes, strengths, _ = randomized_svd(kernel, min(width, len(kernel)), random_state=seed)
    rows = axes * np.sqrt(strengths)
    return _widened(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-3), width)


def _widened(table: Floats, width: int) -> Floats:
    return np.pad(table, ((0, 0), (0, width - table.shape[1]))).astype(np.float32)
