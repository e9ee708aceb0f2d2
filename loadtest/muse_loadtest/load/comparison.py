"""Two load tests, side by side."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from muse_loadtest.load.progress import shown
from muse_loadtest.load.results import Results, StepResult


class Change(NamedTuple):
    name: str
    before: float | None
    now: float | None

    @property
    def cells(self) -> tuple[str, str, str]:
        ratio = f"{self.now / self.before - 1:+.0%}" if self.before and self.now is not None else ""
        return shown(self.before), shown(self.now), ratio


def compare(now: Results, before: Results) -> list[Change]:
    """Reads compare only at a rate that both runs tried, and a second visit with a second visit."""
    changes = [Change("Highest rate held", before.highest_rate, now.highest_rate)]
    earlier = dict(_named(before))
    for at, step in _named(now):
        if old := earlier.get(at):
            changes += [
                Change(f"{name} {at}", then, value)
                for (name, then), (_, value) in zip(_measures(old), _measures(step), strict=True)
            ]
    return changes


def _named(results: Results) -> Iterator[tuple[str, StepResult]]:
    visits = Counter[str]()
    for step in results.steps:
        visits[at := f"at {shown(step.rate)}/s"] += 1
        yield at if visits[at] == 1 else f"{at}, visit {visits[at]}", step


def _measures(step: StepResult) -> list[tuple[str, float | None]]:
    reads = step.reads
    return [
        ("p50 in ms", reads.latency_ms["p50"]),
        ("p99 in ms", reads.latency_ms["p99"]),
        ("In time a second", reads.in_time / step.seconds),
        ("Percent failed or partial", 100 * reads.failures / max(reads.sent, 1)),
    ]
