"""A reranker's inputs in fewer bytes, for a Triton that cannot see this process's memory.

A value is rounded the same way in every call, so an ad's score depends on no other ad's.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from muse_jobs.model.signature import RERANKERS, Network, Tensor
from muse_jobs.numeric.arrays import Array

PACKED = {name: f"{name}_packed" for name in RERANKERS}
"""By reranker, its twin, which unpacks these inputs and then does the same."""


class Packing(NamedTuple):
    dtype: str
    step: float
    """What a packed 1 stands for."""


PACKED_INPUTS = {"ads": Packing("int8", 1 / 127), "pairs": Packing("float16", 1.0)}
"""An ad's embedding lies between -1 and 1."""
_LARGEST_PAIR_FEATURE = float(np.finfo(np.float16).max)


def packed_network(reranker: Network) -> Network:
    packed = {
        name: Tensor(dtype=packing.dtype, shape=reranker.inputs[name].shape)
        for name, packing in PACKED_INPUTS.items()
    }
    return Network(inputs=reranker.inputs | packed, outputs=reranker.outputs)


def pack(inputs: Mapping[str, Array]) -> dict[str, Array]:
    steps = np.rint(inputs["ads"] * np.float32(1 / PACKED_INPUTS["ads"].step))
    pairs = inputs["pairs"].clip(-_LARGEST_PAIR_FEATURE, _LARGEST_PAIR_FEATURE)
    return {**inputs, "ads": steps.astype(np.int8), "pairs": pairs.astype(np.float16)}
