"""Inner products between each seeker's bag of terms and those of their candidates.

Ads' bags are too uneven to pad, so all the terms of a block's candidates are laid end to end.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from muse_training.batch.device.tensors import SparseRows, upload

BYTES_PER_TERM = 40
_UNIT = float(1 << 30)
"""Products are summed as integers. The sums are then the same in any order, so like ads tie."""


@dataclass(frozen=True)
class AdBags:
    starts: Tensor
    lengths: Tensor
    ids: Tensor
    weights: Tensor

    @classmethod
    def of(cls, bags: csr_array, device: torch.device) -> Self:
        offsets = bags.indptr.astype(np.int64)
        arrays = offsets[:-1], np.diff(offsets), bags.indices.astype(np.int32), bags.data
        return cls(*(upload(each, device) for each in arrays))

    def overlaps(
        self, rows: Tensor, terms: int, seekers: list[SparseRows], block: slice
    ) -> list[Tensor]:
        """[seekers, candidates] for each of `seekers`. The ads in `rows` have `terms` in all."""
        lengths = self.lengths[rows].flatten()
        ends = lengths.cumsum(0)
        pairs = torch.repeat_interleave(lengths, output_size=terms)
        entries = (self.starts[rows].flatten() - ends + lengths)[pairs]
        entries += torch.arange(terms, device=rows.device)
        weights, width = self.weights[entries] * _UNIT, seekers[0].width
        cells = pairs.div_(rows.shape[1], rounding_mode="floor").mul_(width).add_(self.ids[entries])
        del entries

        def overlap(bags: SparseRows) -> Tensor:
            owners, ids, values = bags.entries(block)
            table = weights.new_zeros(len(rows) * width).scatter_(0, owners * width + ids, values)
            totals = ends.new_zeros(terms + 1)
            torch.cumsum(table[cells].mul_(weights).round_().long(), 0, out=totals[1:])
            return ((totals[ends] - totals[ends - lengths]).float() / _UNIT).view(rows.shape)

        return [overlap(bags) for bags in seekers]
