"""Quantised vectors: a copy an eighth of the size, which gives an upper bound on every score.

A scan is limited by the speed of memory, so it reads only each ad's first 64 principal components,
at a byte each. What those leave out can add only so much to a score (Cauchy-Schwarz). The few ads
whose upper bound reaches the threshold are then scored in full, so the search is still exact.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from muse_jobs.errors import FailedPreconditionError
from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.numeric.kernels import kernel

_WIDTH = 64
"""One cache line an ad."""
_LARGEST_CODE, _LARGEST_WEIGHT = 127, 32_767
_ROWS_PER_CHUNK = 16_384
_FLOAT_ERROR = 1e-4
"""Allowed for in 32-bit sums, as a share of the product of the two lengths."""


@dataclass(frozen=True)
class QuantisedVectors:
    centre: Floats
    axes: Floats
    """[_WIDTH, width], orthonormal; padded with zeros if the vectors are narrower."""
    steps: Floats
    """[_WIDTH]: what one unit of a code is worth."""
    codes: Array
    """[ads, _WIDTH], int8."""
    remainders: Floats
    """[ads]: the length of the part that is off the axes."""
    error: Floats
    """[1]: the most by which rounding moves any ad."""

    @classmethod
    def of(cls, vectors: Floats) -> Self:
        if not np.isfinite(vectors).all():  # One NaN would spoil every ad's upper bound.
            raise FailedPreconditionError("the model gives some ads a vector that is not finite")
        ads, width = vectors.shape
        sample = vectors[:: ads // _ROWS_PER_CHUNK + 1].astype(np.float64)
        centre = sample.sum(axis=0) / max(len(sample), 1)
        scatter = (sample - centre).T @ (sample - centre)
        axes = np.zeros((_WIDTH, width), np.float32)
        axes[:width] = np.linalg.eigh(scatter).eigenvectors.T[::-1][:_WIDTH]
        points, remainders = np.empty((ads, _WIDTH), np.float32), np.empty(ads, np.float32)
        for start in range(0, ads, _ROWS_PER_CHUNK):
            chunk = slice(start, start + _ROWS_PER_CHUNK)
            centred = vectors[chunk] - centre.astype(np.float32)
            points[chunk] = centred @ axes.T
            remainders[chunk] = _lengths(centred - points[chunk] @ axes)
        steps = np.abs(points).max(axis=0, initial=1e-20) / np.float32(_LARGEST_CODE)
        codes = (points / steps).round()
        error = _lengths(points - codes * steps).max(initial=0, keepdims=True)
        error += _FLOAT_ERROR * _lengths(vectors).max(initial=0)
        return cls(centre.astype(np.float32), axes, steps, codes.astype(np.int8), remainders, error)

    def upper_bounds(self, rows: Integers, query: Floats) -> Floats:
        """For each of `rows`, a number that its score does not exceed."""
        parts = self.centre, self.axes, self.steps, self.codes, self.remainders, self.error
        return _upper_bounds(*parts, rows, query)


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("ad,ad->a", vectors, vectors))


@kernel()
def _upper_bounds(
    centre: Floats,
    axes: Floats,
    steps: Floats,
    codes: Array,
    remainders: Floats,
    error: Floats,
    rows: Integers,
    query: Floats,
) -> Floats:
    assert len(query) == len(centre)
    shift, square, square_on_axes, largest = 0.0, 0.0, 0.0, 1e-30
    for place in range(len(query)):
        shift += centre[place] * query[place]
        square += query[place] * query[place]
    weights = np.empty(_WIDTH)
    for axis in range(_WIDTH):
        along = 0.0
        for place in range(len(query)):
            along += axes[axis, place] * query[place]
        square_on_axes += along * along
        weights[axis] = along * steps[axis]
        largest = max(largest, abs(weights[axis]))
    # In 16 bits, the processor multiplies twice as many at a time, and converts none.
    unit, whole = largest / _LARGEST_WEIGHT, np.empty(_WIDTH, np.int16)
    for axis in range(_WIDTH):
        whole[axis] = round(weights[axis] / unit)
    shift += np.sqrt(square) * error[0] + unit / 2 * _WIDTH * _LARGEST_CODE
    off_axes = np.sqrt(square * (1 + _FLOAT_ERROR) - square_on_axes)

    bounds = np.empty(len(rows), np.float32)
    for number in range(len(rows)):
        row, total = np.uint64(rows[number]), np.int32(0)  # Unsigned spares a test for wrapping.
        for axis in range(_WIDTH):
            total = np.int32(total + np.int32(codes[row, axis]) * np.int32(whole[axis]))
        bounds[number] = shift + unit * total + off_axes * remainders[row]
    return bounds
