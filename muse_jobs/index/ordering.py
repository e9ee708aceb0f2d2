"""The order of a segment's ads: those that are alike lie together, in blocks.

A scan can then rule out a whole block at once, and a seeker's candidates lie in a few runs of
memory. The order changes only how fast a search is, and never what it finds.
"""

import numpy as np

from muse_jobs.numeric import intrinsics
from muse_jobs.numeric.arrays import Floats, Integers
from muse_jobs.numeric.kernels import kernel

BLOCK = intrinsics.ROWS
_ROUNDS = 4
_SAMPLE = 512
_SMALLEST_SHARE = 16
"""Neither side of a split is less than one part in this many, which bounds the depth."""


def likeness_order(vectors: Floats) -> Integers:
    """Splits the ads in two by k-means, again and again, between whole blocks."""
    return _split(np.ascontiguousarray(vectors, np.float32))


def _along(vectors: Floats, rows: Integers, direction: Floats) -> Floats:
    found = np.empty(len(rows), np.float32)
    for number, row in enumerate(rows):
        total = np.float32(0)
        for place in range(len(direction)):
            total += vectors[row, place] * direction[place]
        found[number] = total
    return found


def _best_cut(ordered: Floats, step: int) -> int:
    """The multiple of `step` that leaves the least variance on its two sides."""
    total, before, most = ordered.astype(np.float64).sum(), 0.0, 0.0
    best, least = max(len(ordered) // 2 // step, 1) * step, len(ordered) // _SMALLEST_SHARE
    for cut in range(1, len(ordered)):
        before += ordered[cut - 1]
        after = len(ordered) - cut
        gain = (before / cut - (total - before) / after) ** 2 * cut * after
        if cut % step == 0 and min(cut, after) >= least and gain > most:
            best, most = cut, gain
    return best


@kernel(_along, _best_cut)
def _split(vectors: Floats) -> Integers:
    order, width = np.arange(len(vectors)), vectors.shape[1]
    spans = [(0, len(vectors))]
    while spans:
        start, stop = spans.pop()
        if stop - start <= BLOCK:
            continue
        rows = order[start:stop].copy()
        sample = rows[:: len(rows) // _SAMPLE + 1].copy()
        direction, cut = np.zeros(width, np.float32), len(sample) // 2
        for _ in range(_ROUNDS):
            direction[:] = 0
            for number, row in enumerate(sample):
                share = np.float32(-1 / cut if number < cut else 1 / (len(sample) - cut))
                for place in range(width):
                    direction[place] += share * vectors[row, place]
            along = _along(vectors, sample, direction)
            ranks = along.argsort()
            sample, cut = sample[ranks], _best_cut(along[ranks], 1)
        along = _along(vectors, rows, direction)
        ranks = along.argsort()
        for number, rank in enumerate(ranks):
            order[start + number] = rows[rank]
        middle = start + _best_cut(along[ranks], BLOCK)
        spans.append((start, middle))
        spans.append((middle, stop))
    return order
