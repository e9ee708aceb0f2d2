"""How far two systems' lists for the same queries agree."""

from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from muse_jobs.numeric.arrays import Integers
from muse_training.evaluation.systems import NO_AD, SHOWN, Run


class Overlap(BaseModel, frozen=True):
    """Of one system's lists with another's: means over the queries for which the first has ads."""

    top_10_in_common: float
    """The share of its top ten that is in the other's."""
    first_in_top_10: float
    """How often its first ad is in the other's top ten."""
    first_outside_top_100: float


def overlaps(runs: Mapping[str, Run]) -> dict[str, dict[str, Overlap]]:
    heads = {name: np.stack(run.heads) for name, run in runs.items()}
    return {
        name: {other: overlap(own, theirs) for other, theirs in heads.items() if other != name}
        for name, own in heads.items()
        if (own != NO_AD).any()
    }


def overlap(own: Integers, other: Integers) -> Overlap:
    """Each is [queries, HEAD], as in `Run.heads`."""
    answered = own[:, 0] != NO_AD
    own, other = own[answered, :SHOWN], other[answered]
    listed = own != NO_AD
    shared = listed & (own[:, :, None] == other[:, None, :SHOWN]).any(axis=2)
    return Overlap(
        top_10_in_common=(shared.sum(axis=1) / listed.sum(axis=1)).mean(),
        first_in_top_10=shared[:, 0].mean(),
        first_outside_top_100=(own[:, :1] != other).all(axis=1).mean(),
    )
