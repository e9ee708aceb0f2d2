"""Quantised vectors: a copy an eighth of the size, which gives an upper bound on every score.

A scan is limited by the speed of memory, so it reads only each ad's first 64 principal components,
at a byte each. What those leave out can add only so much to a score (Cauchy-Schwarz). The few ads
whose upper bound reaches the threshold are then scored in full, so the search is still exact.
Each block of ads has a bound too, from the ball that holds them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from muse_jobs.errors import FailedPreconditionError
from muse_jobs.index.ordering import BLOCK
from muse_jobs.numeric import intrinsics
from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.numeric.kernels import kernel, read_only

_WIDTH = intrinsics.WIDTH
"""One cache line an ad."""
_LARGEST_CODE, _LARGEST_WEIGHT = 127, 32_767
_ROWS_PER_CHUNK = 16_384
_FLOAT_ERROR = 1e-4
"""Allowed for in 32-bit sums, as a share of the product of the two lengths."""


class Codes(NamedTuple):
    """`QuantisedVectors` as kernels read them."""

    centre: Floats
    axes: Floats
    steps: Floats
    codes: Array
    remainders: Floats
    error: Floats
    block_codes: Array
    """[blocks, _WIDTH]: the middle of each block."""
    block_radii: Floats


class Weights(NamedTuple):
    """A query as it is multiplied with codes."""

    whole: Array
    """In 16 bits, the processor multiplies twice as many at a time, and converts none."""
    unit: float
    shift: float
    length: float
    off_axes: float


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
        return _upper_bounds(self.for_kernels, rows, query)

    @cached_property
    def for_kernels(self) -> Codes:
        own = self.centre, self.axes, self.steps, self.codes, self.remainders, self.error
        return Codes(*read_only(*own, *_balls(self.codes, self.steps, self.remainders)))


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("ad,ad->a", vectors, vectors))


def weights_of(ads: Codes, query: Floats) -> Weights:
    assert len(query) == len(ads.centre)
    shift, square, square_on_axes, largest = 0.0, 0.0, 0.0, 1e-30
    for place in range(len(query)):
        shift += ads.centre[place] * query[place]
        square += query[place] * query[place]
    weights = np.empty(_WIDTH)
    for axis in range(_WIDTH):
        along = 0.0
        for place in range(len(query)):
            along += ads.axes[axis, place] * query[place]
        square_on_axes += along * along
        weights[axis] = along * ads.steps[axis]
        largest = max(largest, abs(weights[axis]))
    unit, whole = largest / _LARGEST_WEIGHT, np.empty(_WIDTH, np.int16)
    for axis in range(_WIDTH):
        whole[axis] = round(weights[axis] / unit)
    shift += np.sqrt(square) * ads.error[0] + unit / 2 * _WIDTH * _LARGEST_CODE
    square *= 1 + _FLOAT_ERROR
    return Weights(whole, unit, shift, np.sqrt(square), np.sqrt(square - square_on_axes))


def _product(codes: Array, row: int, whole: Array) -> int:
    own, total = np.uint64(row), np.int32(0)  # Unsigned spares a test for wrapping.
    for axis in range(_WIDTH):
        total = np.int32(total + np.int32(codes[own, axis]) * np.int32(whole[axis]))
    return int(total)


def reaching(
    codes: Array,
    spreads: Floats,
    first: int,
    weights: Weights,
    per_spread: float,
    threshold: float,
    products: Integers,
) -> int:
    """A bit for each of the `BLOCK` rows from `first` whose bound reaches the threshold.

    The bound is `on_axes` of the row's entry in `products`, plus `per_spread` times its spread.
    """
    if first + BLOCK <= len(codes):
        intrinsics.multiply_rows(codes, first, weights.whole, products)
        least = threshold - weights.shift
        return intrinsics.bits_at_least(products, weights.unit, spreads, first, per_spread, least)
    for number in range(len(codes) - first):
        products[number] = _product(codes, first + number, weights.whole)
    return (1 << (len(codes) - first)) - 1


def on_axes(product: int, weights: Weights) -> float:
    """At least the part of a row's score that lies on the axes."""
    return weights.shift + weights.unit * product


BOUND_HELPERS = weights_of, _product, reaching, on_axes


@kernel(*BOUND_HELPERS)
def _upper_bounds(ads: Codes, rows: Integers, query: Floats) -> Floats:
    weights, bounds = weights_of(ads, query), np.empty(len(rows), np.float32)
    for number, row in enumerate(rows):
        rest = weights.off_axes * ads.remainders[row]
        bounds[number] = on_axes(_product(ads.codes, row, weights.whole), weights) + rest
    return bounds


@kernel()
def _balls(codes: Array, steps: Floats, remainders: Floats) -> tuple[Array, Floats]:
    blocks = (len(codes) + BLOCK - 1) // BLOCK
    middles, radii = np.empty((blocks, _WIDTH), np.int8), np.zeros(blocks, np.float32)
    totals = np.empty(_WIDTH, np.float32)
    for block in range(blocks):
        start, stop = block * BLOCK, min(block * BLOCK + BLOCK, len(codes))
        totals[:] = 0
        for row in range(start, stop):
            for axis in range(_WIDTH):
                totals[axis] += codes[row, axis]
        for axis in range(_WIDTH):
            middles[block, axis] = round(totals[axis] / (stop - start))
        for row in range(start, stop):
            square = np.float64(remainders[row]) ** 2
            for axis in range(_WIDTH):
                square += ((np.float64(codes[row, axis]) - middles[block, axis]) * steps[axis]) ** 2
            radii[block] = max(radii[block], np.sqrt(square))
    return middles, radii
