"""The geography facet. A place is a bag of the grid's nearest points."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from muse_jobs.features.geography import Grid, distance_km
from muse_training.models.bags import BagFacet, widened

_KERNEL_SPACINGS = 3.0


def geography_facet(grid: Grid, width: int, seed: int) -> BagFacet:
    """At the start, the inner product of two points' rows falls with their distance."""
    kilometres = distance_km(grid.positions @ grid.positions.T)
    kernel = np.exp(-kilometres / (_KERNEL_SPACINGS * grid.spacing_km))
    axes, strengths, _ = randomized_svd(kernel, min(width, len(kernel)), random_state=seed)
    rows = axes * np.sqrt(strengths)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-3
    return BagFacet("places", widened(rows, width))
