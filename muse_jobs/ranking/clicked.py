"""Keeping the ads that a seeker has already clicked from filling their list.

They stay eligible, and a history makes its own ads score best. Left alone, they would soon be all
that the seeker saw, and no new click could teach anything.
"""

import numpy as np

from muse_jobs.numeric.arrays import Array, Floats, Integers

_OTHERS_BETWEEN = 4
"""So at most one place in five holds a clicked ad, while there are others."""


def spaced(ad_ids: Array, scores: Floats, clicked: Array) -> tuple[Integers, Floats]:
    """A ranking's new order, and its scores in that order. The best clicked ad keeps its place."""
    is_clicked = np.isin(ad_ids, clicked)
    later, others = np.flatnonzero(is_clicked)[1:], scores[~is_clicked]
    if not (len(later) and len(others)):
        return np.arange(len(ad_ids)), scores
    ahead = np.minimum(_OTHERS_BETWEEN * np.arange(1, len(later) + 1), len(others))
    scores = scores.copy()
    scores[later] = np.minimum(scores[later], np.nextafter(others[ahead - 1], -np.inf))
    order = np.lexsort((ad_ids, -scores))
    return order, scores[order]
