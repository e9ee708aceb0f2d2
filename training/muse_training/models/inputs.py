"""Features as torch tensors."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from muse_jobs.features.featuriser import Features
from muse_jobs.numeric.arrays import Array

Inputs = dict[str, Tensor]
"""A tower's tensors, named as in the model's signature."""


def tower_tensors(features: Features, device: torch.device) -> Inputs:
    """With no padding: a bag's rows follow one another, and `offsets` says where each starts."""
    arrays = features.fixed_width_inputs()
    for name, bag in features.bags.items():
        arrays[f"{name}_ids"] = bag.indices.astype(np.int64)
        arrays[f"{name}_offsets"] = bag.indptr.astype(np.int64)
        arrays[f"{name}_weights"] = bag.data
    return tensors(arrays, device)


def tensors(arrays: Mapping[str, Array], device: torch.device) -> Inputs:
    return {name: tensor(array, device) for name, array in arrays.items()}


def tensor(array: Array, device: torch.device) -> Tensor:
    # Arrays from Ray's object store are read-only, which torch cannot promise to respect.
    return torch.from_numpy(np.require(array, requirements="W")).to(device)


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device


def filled_like(finite: Tensor, value: float) -> Tensor:
    """As `torch.full_like`, by arithmetic. On a GPU, ONNX Runtime leaves both padding and the
    reckoning of shapes to the CPU.
    """
    return finite.detach() * 0 + value
