"""A few fixed widths for calls, since Triton joins only calls that differ in their rows alone."""

from collections.abc import Mapping

import numpy as np

from muse_jobs.features.featuriser import BAGS
from muse_jobs.numeric.arrays import Array

TILE = 200
"""Candidates in a reranker's row. It divides a full list, and is whole lanes of a CPU's kernels."""
BAG_WIDTH = 32
"""The narrowest. Each next one is four times as wide."""


def with_fixed_bags(inputs: Mapping[str, Array]) -> dict[str, Array]:
    """A tower's inputs. A term of weight 0 changes no vector."""
    fixed = dict(inputs)
    for name in (f"{bag}_{part}" for bag in BAGS for part in ("ids", "weights")):
        width = BAG_WIDTH
        while width < inputs[name].shape[1]:
            width *= 4
        fixed[name] = _widened(inputs[name], width)
    return fixed


def tiled(inputs: Mapping[str, Array]) -> dict[str, Array]:
    """A reranker's inputs, with each list cut into rows of `TILE` that repeat their seeker."""
    tiles = -(-inputs["ads"].shape[1] // TILE)
    return {
        name: array.repeat(tiles, axis=0)
        if name == "seeker"
        else _widened(array, tiles * TILE).reshape(len(array) * tiles, TILE, *array.shape[2:])
        for name, array in inputs.items()
    }


def untiled(scores: Array, seekers: int, candidates: int) -> Array:
    return scores.reshape(seekers, -1, scores.shape[2])[:, :candidates]


def _widened(array: Array, width: int) -> Array:
    if array.shape[1] == width:
        return array
    wide = np.zeros((len(array), width, *array.shape[2:]), array.dtype)
    wide[:, : array.shape[1]] = array
    return wide
