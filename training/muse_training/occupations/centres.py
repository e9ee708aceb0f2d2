"""The centres of groups of vectors, and how crowded they lie."""

import numpy as np
from scipy.sparse import csr_array

from muse_jobs.numeric.arrays import Floats, Integers
from muse_jobs.text.encoder import unit

_NEIGHBOURS = 8


def centres_of(vectors: Floats, owners: Integers, count: int | None = None) -> Floats:
    """The direction of each owner's mean; zero for an owner with no vector."""
    members = np.ones(len(owners), np.float32), (owners, np.arange(len(owners)))
    return unit(csr_array(members, (count or owners.max() + 1, len(owners))) @ vectors)


def crowding_of(centres: Floats) -> Floats:
    """The mean cosine with the nearest other centres (Conneau et al., ICLR 2018)."""
    nearest = [
        np.sort(block @ centres.T)[:, -_NEIGHBOURS - 1 : -1].sum(axis=1) / _NEIGHBOURS
        for block in np.array_split(centres, -(-len(centres) // 1_000))
    ]
    return np.concatenate(nearest)
