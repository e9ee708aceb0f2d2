"""Copies to and from the device, the memory to work in, and the precision of products."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from muse_jobs.numeric.arrays import Array, Integers

_MOST_WORKING_BYTES = 8 << 30
"""Larger blocks would be no faster."""
_CPU_WORKING_BYTES = 2 << 30


def upload(array: Array, device: torch.device) -> Tensor:
    """The host waits for this copy, so a batch makes all of its own before the first block."""
    if array.dtype.kind == "u":  # torch computes little with unsigned integers.
        array = array.view(f"i{array.itemsize}")
    # A field of a lone record counts as contiguous whatever its stride, which torch would refuse.
    own = array.copy() if len(array) <= 1 else np.require(array, requirements=("C", "W"))
    return torch.from_numpy(own).to(device)


def download(tensor: Tensor) -> Array:
    """The only other wait for the device."""
    return tensor.cpu().numpy()


@dataclass(frozen=True)
class SparseRows:
    """A sparse matrix whose offsets stay on the host, so that slicing it needs no wait."""

    offsets: Integers
    width: int
    rows: Tensor
    columns: Tensor
    values: Tensor

    @classmethod
    def of(cls, matrix: csr_array, device: torch.device) -> Self:
        rows = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
        arrays = rows, matrix.indices.astype(np.int64), matrix.data
        return cls(matrix.indptr, matrix.shape[1], *(upload(each, device) for each in arrays))

    def entries(self, block: slice) -> tuple[Tensor, Tensor, Tensor]:
        """The rows, counted from the block's first, the columns and the values."""
        own = slice(int(self.offsets[block.start]), int(self.offsets[block.stop]))
        return self.rows[own] - block.start, self.columns[own], self.values[own]


def working_bytes(device: torch.device) -> int:
    """Half of what is free, since torch's allocator cannot always reuse one block's memory."""
    if device.type != "cuda":
        return _CPU_WORKING_BYTES
    return min(torch.cuda.mem_get_info(device)[0] // 2, _MOST_WORKING_BYTES)


@contextmanager
def full_precision() -> Iterator[None]:
    """A caller, or NVIDIA's images, may have turned on TF32, which rounds factors to 10 bits."""
    products = torch.backends.cuda.matmul
    before, products.fp32_precision = products.fp32_precision, "ieee"
    try:
        with torch.autocast("cuda", enabled=False), torch.autocast("cpu", enabled=False):
            yield
    finally:
        products.fp32_precision = before
