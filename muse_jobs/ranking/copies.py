"""One job, once: an ad that repeats a better one leaves the ranking, and is counted."""

from collections.abc import Sequence

import numpy as np

from muse_jobs.index.fingerprints import MOST_DIFFERING_BITS
from muse_jobs.numeric.arrays import Array, Integers


def originals(fingerprints: Array) -> Integers:
    """For each ad of a ranking, the place of the best ad that it repeats, or else its own."""
    jobs, found = fingerprints["job"], np.arange(len(fingerprints))
    order = np.argsort(jobs, kind="stable")
    _, starts, sizes = np.unique(jobs[order], return_index=True, return_counts=True)
    for start, size in zip(starts[sizes > 1].tolist(), sizes[sizes > 1].tolist(), strict=True):
        left = order[start : start + size]
        while len(left) > 1 and jobs[left[0]]:
            texts = fingerprints["text"][left]
            is_copy = np.bitwise_count(texts ^ texts[0]) <= MOST_DIFFERING_BITS
            found[left[is_copy]], left = left[0], left[~is_copy]
    return found


def may_have_copies(some: Array, everyone: Sequence[Array]) -> bool:
    """A quick test of fingerprints, which spares most requests the whole ranking."""
    if not len(jobs := some["job"][some["job"] > 0]):
        return False
    return sum(int(np.isin(part["job"], jobs).sum()) for part in everyone) > len({*jobs.tolist()})
