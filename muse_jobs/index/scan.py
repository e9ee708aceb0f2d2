"""The exact scan, which finds a segment's best ads without reading most of them.

It visits the blocks whose middles score highest first, so the threshold rises early. From then on
a block is skipped if its upper bound is below the threshold, and so is an ad within a block. Only
the ads that remain are filtered and scored in full.
"""

import math
from typing import NamedTuple

import numpy as np

from muse_jobs.index.filters import FILTER_HELPERS, Columns, Conditions, may_be_in_reach, passes
from muse_jobs.index.ordering import BLOCK
from muse_jobs.index.quantisation import (
    BOUND_HELPERS,
    Codes,
    Weights,
    on_axes,
    reaching,
    weights_of,
)
from muse_jobs.numeric.arrays import Floats, Integers, Mask
from muse_jobs.numeric.intrinsics import CACHE_LINE, lowest_bit, prefetch
from muse_jobs.numeric.kernels import inner_loop, kernel

_BINS = 2_048
"""The threshold is read off a histogram of the scores so far, which costs less than a heap."""
_RANKS = 64
"""Blocks are sorted only this coarsely."""
_BLOCKS_PER_STEP = 32
_AHEAD, _BLOCKS_AHEAD = 8, 5
"""How far ahead vectors and blocks are fetched from memory."""
_TINY = 1e-6
_ROUNDING = 0.01
"""Of a bin's width."""


class Scanned(NamedTuple):
    rows: Integers
    scores: Floats
    codes_read: int
    vectors_read: int
    """These two are the work done, from which the planner knows a scan's cost."""


class _Blocks(NamedTuple):
    """Those that may hold a candidate."""

    numbers: Integers
    middles: Floats
    bounds: Floats


@inner_loop
def _score_all(vectors: Floats, rows: Integers, query: Floats, out: Floats) -> None:
    """BLAS rounds differently by batch size and row position. This does not, so an ad gets the
    same score under every plan and in every shard, and identical ads tie exactly.
    """
    lines = vectors.strides[0] // CACHE_LINE
    for number in range(min(_AHEAD, len(rows))):
        prefetch(vectors, rows[number], lines)
    for number in range(len(rows)):
        if number + _AHEAD < len(rows):
            prefetch(vectors, rows[number + _AHEAD], lines)
        row, total = np.uint64(rows[number]), np.float32(0)
        for place in range(len(query)):
            total += vectors[row, place] * query[place]
        out[number] = total


@kernel(_score_all)
def scores_of(vectors: Floats, rows: Integers, query: Floats) -> Floats:
    assert len(query) == vectors.shape[1]
    scores = np.empty(len(rows), np.float32)
    _score_all(vectors, rows, query, scores)
    return scores


def _bin(value: float, low: float, per_unit: float, bins: int) -> int:
    place = (value - low) * per_unit
    return int(min(place, bins - 1)) if place > 0 else 0


@inner_loop
def _find_blocks(
    codes: Codes,
    columns: Columns,
    weights: Weights,
    wanted: Conditions,
    threshold: float,
    products: Integers,
    out: _Blocks,
) -> tuple[int, float, float, float]:
    """How many there are, their lowest and highest middles, and their highest bound."""
    count, low, high, highest = 0, math.inf, -math.inf, -math.inf
    middles, radii = codes.block_codes, codes.block_radii
    for first in range(0, len(radii), BLOCK):
        bits = reaching(middles, radii, first, weights, weights.length, threshold, products)
        while bits:
            number = lowest_bit(bits)
            block, bits = first + number, bits & (bits - 1)
            if may_be_in_reach(columns, block, wanted):
                middle = on_axes(products[number], weights)
                bound = middle + weights.length * radii[block]
                out.numbers[count], out.middles[count], out.bounds[count] = block, middle, bound
                low, high, highest = min(low, middle), max(high, middle), max(highest, bound)
                count += 1
    return count, low, high, highest


def _best_first(middles: Floats, low: float, high: float) -> Integers:
    ranks, starts = np.empty(len(middles), np.uint8), np.zeros(_RANKS + 1, np.int32)
    per_unit = _RANKS / (high - low + _TINY)
    for number in range(len(middles)):
        ranks[number] = _bin(-middles[number], -high, per_unit, _RANKS)
    for own in ranks:
        starts[own + 1] += 1
    for rank in range(_RANKS):
        starts[rank + 1] += starts[rank]
    order = np.empty(len(middles), np.uint32)
    for number, own in enumerate(ranks):
        order[starts[own]] = number
        starts[own] += 1
    return order


@inner_loop
def _find_rows(
    codes: Codes,
    columns: Columns,
    allowed: Mask,
    weights: Weights,
    wanted: Conditions,
    threshold: float,
    products: Integers,
    firsts: Integers,
    out: Integers,
) -> int:
    """The ads of the blocks at `firsts` that pass and may reach the threshold. Counts them."""
    count = passing = 0
    for step in range(-_BLOCKS_AHEAD, len(firsts)):
        if step + _BLOCKS_AHEAD < len(firsts):
            prefetch(codes.remainders, firsts[step + _BLOCKS_AHEAD], 2)
            prefetch(codes.codes, firsts[step + _BLOCKS_AHEAD], BLOCK)
        if step < 0:
            continue
        first, rests = firsts[step], codes.remainders
        bits = reaching(codes.codes, rests, first, weights, weights.off_axes, threshold, products)
        if bits:
            prefetch(columns.opens, first, 2)
            prefetch(columns.closes, first, 2)
        while bits:
            row = first + lowest_bit(bits)
            if wanted.least_cosine > -math.inf:
                prefetch(columns.positions, row)
            out[np.uint64(count)] = row
            count, bits = count + 1, bits & (bits - 1)
    for number in range(count):
        row = out[number]
        if passes(columns, row, wanted) and (len(allowed) == 0 or allowed[row]):
            out[np.uint64(passing)] = row
            passing += 1
    return passing


@kernel(*FILTER_HELPERS, *BOUND_HELPERS, _score_all, _bin, _find_blocks, _best_first, _find_rows)
def scan(
    vectors: Floats,
    codes: Codes,
    columns: Columns,
    allowed: Mask,
    query: Floats,
    wanted: Conditions,
    depth: int,
    known: Floats,
) -> Scanned:
    """The best `depth` ads that pass, with any ties and a few others, in no order.

    `known` holds the scores of ads from elsewhere, which count towards `depth`. An empty `allowed`
    allows every ad.
    """
    weights, size = weights_of(codes, query), len(codes.block_radii)
    threshold = float(known.min()) if len(known) >= depth else -math.inf
    numbers, bounds = np.empty(size, np.int32), np.empty(size, np.float32)
    blocks = _Blocks(numbers, np.empty(size, np.float32), bounds)
    products = np.empty(BLOCK, np.int32)
    count, low, high, highest = _find_blocks(
        codes, columns, weights, wanted, threshold, products, blocks
    )
    order = _best_first(blocks.middles[:count], low, high)

    low = max(low - (highest - high), threshold)
    per_unit, counts = (_BINS - 2) / (highest - low + _TINY), np.zeros(_BINS, np.int32)
    for score in known:
        counts[_bin(score, low, per_unit, _BINS)] += 1
    least_bin, held = 0, len(known)

    rows, scores = np.empty(count * BLOCK, np.int64), np.empty(count * BLOCK, np.float32)
    firsts, found, taken, codes_read = np.empty(_BLOCKS_PER_STEP, np.int64), 0, 0, size
    while taken < count:
        size, start = 0, found
        while taken < count and size < len(firsts):
            firsts[size] = numbers[order[taken]] * BLOCK
            size, taken = size + (bounds[order[taken]] >= threshold), taken + 1
        step, room = firsts[:size], rows[start:]
        found += _find_rows(
            codes, columns, allowed, weights, wanted, threshold, products, step, room
        )
        codes_read += size * BLOCK
        _score_all(vectors, rows[start:found], query, scores[start:])
        for number in range(start, found):
            own = _bin(scores[number], low, per_unit, _BINS)
            counts[own] += 1
            held += own >= least_bin
        while held - counts[least_bin] >= depth:
            held, least_bin = held - counts[least_bin], least_bin + 1
            threshold = max(threshold, low + (least_bin - _ROUNDING) / per_unit)

    kept = 0
    for number in range(found):
        rows[kept], scores[kept] = rows[number], scores[number]
        kept += scores[number] >= threshold
    return Scanned(rows[:kept].copy(), scores[:kept].copy(), codes_read, found)
