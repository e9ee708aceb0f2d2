"""The outcomes of some calls. Tallies can be added up over seconds and over processes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from hdrh.histogram import HdrHistogram

OK, PARTIAL = "OK", "PARTIAL"
REFUSED, TIMED_OUT = "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED"
_LONGEST_MICROSECONDS = 3_600 * 10**6


class Times:
    """An HdrHistogram of durations, within 1%."""

    def __init__(self) -> None:
        self._histogram = HdrHistogram(1, _LONGEST_MICROSECONDS, 2)

    def record(self, seconds: float) -> None:
        self._histogram.record_value(min(max(1, int(seconds * 1e6)), _LONGEST_MICROSECONDS))

    def add(self, other: Self) -> None:
        if other._histogram.get_total_count():
            self._histogram.add(other._histogram)

    def ms_at(self, percentiles: Sequence[float]) -> Sequence[float | None]:
        if not self._histogram.get_total_count():
            return [None] * len(percentiles)
        found = self._histogram.get_percentile_to_value_dict(list(percentiles))
        return [found[each] / 1e3 for each in percentiles]

    def __getstate__(self) -> tuple[bytes | None]:
        return (self._histogram.encode() if self._histogram.get_total_count() else None,)

    def __setstate__(self, state: tuple[bytes | None]) -> None:
        (encoded,) = state
        self._histogram = HdrHistogram.decode(encoded) if encoded else Times()._histogram


@dataclass
class Tally:
    outcomes: Counter[str] = field(default_factory=Counter)
    """By status code, with partial answers apart."""
    latency: Times = field(default_factory=Times)
    """Quick failures are left out, since they would make it look better."""
    in_time: int = 0
    """Whole answers within the target's latency."""

    def record(self, outcome: str, seconds: float, limit: float) -> None:
        self.outcomes[outcome] += 1
        self.in_time += outcome == OK and seconds <= limit
        if outcome in (OK, PARTIAL, TIMED_OUT) or seconds > limit:
            self.latency.record(seconds)

    def add(self, other: Self) -> None:
        self.outcomes += other.outcomes
        self.latency.add(other.latency)
        self.in_time += other.in_time


@dataclass
class Record:
    """The calls that were due in one interval, whenever they ended."""

    reads: Tally = field(default_factory=Tally)
    writes: Tally = field(default_factory=Tally)
    lateness: Times = field(default_factory=Times)
    """From when a call was due until it was sent."""
    cpu_seconds: float = 0.0
    messages: dict[str, str] = field(default_factory=dict)
    """The first error of each code."""

    def add(self, other: Self) -> None:
        self.reads.add(other.reads)
        self.writes.add(other.writes)
        self.lateness.add(other.lateness)
        self.cpu_seconds += other.cpu_seconds
        self.messages = other.messages | self.messages
