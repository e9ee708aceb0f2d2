"""Compares the torch scan with the CPU's exact search, on the same queries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.query import Query
from muse_jobs.index.searcher import Hits, Searcher
from muse_jobs.index.segment import Segment
from muse_jobs.model.runtimes.comparison import median_milliseconds
from muse_training.batch.gpu_scan import TorchSearcher

_BATCH = 64
_PASSES = 3
_LEAST_OVERLAP = 0.999
"""It is below 1 because rounding can swap two ads around the last place."""
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class ScanCheck:
    radius_km: float | None
    overlap: float
    """The ads that both scans found, as a share of those that either did."""
    difference: float
    """The largest difference between an ad's two scores."""
    milliseconds: float
    cpu_milliseconds: float
    """Both times are for one seeker, and include filtering."""

    @property
    def passed(self) -> bool:
        return self.overlap >= _LEAST_OVERLAP and self.difference <= _TOLERANCE


def check_scan(
    segment: Segment, queries: Sequence[Query], radius_km: float | None, device: torch.device
) -> Iterator[ScanCheck]:
    """Checks the scan within `radius_km`, and then with no radius."""
    for radius in dict.fromkeys([radius_km, None]):
        searchers = (
            TorchSearcher(segment, radius, device=device),
            Searcher(segment, radius, method=SearchMethod.EXACT),
        )
        searches = [partial(_search, searcher, queries) for searcher in searchers]
        with threadpool_limits(1):
            overlap, difference = agreement(*(search() for search in searches))
            times = [median_milliseconds(search, _PASSES) / len(queries) for search in searches]
        yield ScanCheck(radius, overlap, difference, *times)


def agreement(found: Sequence[Hits], expected: Sequence[Hits]) -> tuple[float, float]:
    """The `overlap` and the `difference` of a `ScanCheck`."""
    shared, either, differences = 0, 0, []
    for one, other in zip(found, expected, strict=True):
        common, own, others = np.intersect1d(one.rows, other.rows, return_indices=True)
        shared += len(common)
        either += len(one.rows) + len(other.rows) - len(common)
        differences.append(np.abs(one.scores[own] - other.scores[others]).max(initial=0))
    return (shared / either if either else 1.0), float(np.max(differences))


def table_of(checks: Sequence[ScanCheck]) -> str:
    header = f"{'radius':<11}{'ms a seeker':>12}{'one core':>10}{'same ads':>10}{'difference':>12}"
    lines = (
        f"{'unlimited' if each.radius_km is None else f'{each.radius_km:.0f} km':<11}"
        f"{each.milliseconds:>12.3f}{each.cpu_milliseconds:>10.3f}{each.overlap:>10.5f}"
        f"{each.difference:>12.1e}{'' if each.passed else '  FAILED'}"
        for each in checks
    )
    return "\n".join([header, *lines])


def _search(searcher: Searcher, queries: Sequence[Query]) -> list[Hits]:
    starts = range(0, len(queries), _BATCH)
    return [hits for start in starts for hits in searcher.search(queries[start : start + _BATCH])]
