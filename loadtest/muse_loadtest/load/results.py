"""The figures of a load test, as its JSON holds them."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from muse_jobs.errors import InvalidInputError
from muse_loadtest.load.options import Mix, Pace, Sending, Target
from muse_loadtest.load.schedule import Step
from muse_loadtest.load.tally import OK, PARTIAL, REFUSED, Record, Tally

PERCENTILES = {"p50": 50, "p75": 75, "p90": 90, "p95": 95, "p99": 99, "p99.9": 99.9, "max": 100}
_BUSY_SHARE = 0.85
_LATE_SHARE = 0.2
"""The generator is a limit if it is busier than that, or late by this share of the target."""


class Figures(BaseModel):
    sent: int
    """The sum of the next five."""
    in_time: int
    late: int
    partial: int
    refused: int
    errors: int
    codes: dict[str, int]
    """The refusals and errors, by status code."""
    latency_ms: dict[str, float | None]

    @classmethod
    def of(cls, tally: Tally) -> Self:
        outcomes, times = tally.outcomes, tally.latency.ms_at(list(PERCENTILES.values()))
        codes = {code: count for code, count in outcomes.items() if code not in (OK, PARTIAL)}
        return cls(
            sent=outcomes.total(),
            in_time=tally.in_time,
            late=outcomes[OK] - tally.in_time,
            partial=outcomes[PARTIAL],
            refused=outcomes[REFUSED],
            errors=sum(codes.values()) - outcomes[REFUSED],
            codes=codes,
            latency_ms=dict(zip(PERCENTILES, times, strict=True)),
        )

    @property
    def failures(self) -> int:
        return self.partial + self.refused + self.errors


class Stretch(BaseModel):
    """The calls that were due in a stretch of time."""

    start: float
    """In seconds from the first that counts."""
    seconds: float
    rate: float
    holds: bool
    reads: Figures
    writes: Figures

    @classmethod
    def of(cls, start: float, step: Step, record: Record, target: Target) -> Self:
        reads, writes = Figures.of(record.reads), Figures.of(record.writes)
        p99 = (reads if reads.sent else writes).latency_ms["p99"]
        allowed = target.max_failures * (reads.sent + writes.sent)
        quick = p99 is not None and p99 <= target.p99_ms
        holds = quick and reads.failures + writes.failures <= allowed
        return cls(start=start, **step._asdict(), holds=holds, reads=reads, writes=writes)


class Effort(BaseModel):
    """How hard the load generator itself had to work."""

    cpu_share: float
    """Of one core, for each process."""
    late_p99_ms: float
    is_limit: bool

    @classmethod
    def of(cls, record: Record, process_seconds: float, target: Target) -> Self:
        busy, late = record.cpu_seconds / process_seconds, record.lateness.ms_at([99])[0] or 0
        is_limit = busy > _BUSY_SHARE or late > _LATE_SHARE * target.p99_ms
        return cls(cpu_share=busy, late_p99_ms=late, is_limit=is_limit)


class StepResult(Stretch):
    generator: Effort
    messages: dict[str, str]
    """One for each status code."""
    timeline: list[Stretch]
    """Second by second."""


class Results(BaseModel):
    server: str
    model_id: str
    started: datetime
    pace: Pace
    mix: Mix
    sending: Sending
    target: Target
    highest_rate: float | None
    warnings: list[str]
    steps: list[StepResult]
    """In the order in which they ran."""

    @classmethod
    def read(cls, report: Path) -> Self:
        """From a report's folder, its page or its JSON."""
        path = report / "report.json" if report.is_dir() else report
        path = path.with_suffix(".json") if path.suffix.lower() == ".html" else path
        if not path.is_file():
            raise InvalidInputError(f"{path}: no such file")
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise InvalidInputError(f"{path}: not the JSON of a load test") from error

    @property
    def passed(self) -> bool:
        """A search must find a rate. In any other run, every step must hold."""
        return bool(self.highest_rate) if self.pace.find_max else all(s.holds for s in self.steps)


def highest_rate(steps: Sequence[Stretch]) -> float | None:
    """A rate that holds only after a lower one has missed is luck, and does not count."""
    held, missed = list[float](), math.inf
    for step in steps:
        if not step.holds:
            missed = min(missed, step.rate)
        elif step.rate < missed:
            held.append(step.rate)
    return max(held, default=None)


def warnings_of(steps: Sequence[StepResult]) -> Iterator[str]:
    if empty := [each for each in steps if not each.reads.sent + each.writes.sent]:
        yield f"no call fell due at {_rates(empty)} a second; run it for longer"
    if limited := [each for each in steps if each.generator.is_limit]:
        busy = max(each.generator.cpu_share for each in limited)
        late = max(each.generator.late_p99_ms for each in limited)
        yield (
            f"the generator was a limit at {_rates(limited)} a second: each process used up to "
            f"{busy:.0%} of a core, and the p99 of its own delay, which the latencies include, "
            f"reached {late:,.0f} ms; give it idle cores, and --processes to use them"
        )


def _rates(steps: Sequence[Stretch]) -> str:
    return ", ".join(f"{rate:g}" for rate in sorted({round(each.rate, 1) for each in steps}))
