"""Limits on gaps. A limit is met only if the whole interval lies within it."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from pydantic import BaseModel

from muse_jobs.errors import InvalidInputError
from muse_training.fairness.audit.estimates import Gap
from muse_training.fairness.audit.gaps import Comparison, Source
from muse_training.fairness.audit.outcomes import OUTCOMES, require_outcomes

Measure = Literal["gap", "widening"]
Verdict = Literal["passed", "failed", "inconclusive"]


class Check(BaseModel, frozen=True):
    measure: Measure
    outcome: str
    limit: float
    verdict: Verdict
    reason: str

    @property
    def description(self) -> str:
        return f"--max-{self.measure} {self.outcome}={self.limit:g} {self.verdict}: {self.reason}."


@dataclass(frozen=True)
class Limit:
    measure: Measure
    outcome: str
    limit: float

    def __post_init__(self) -> None:
        if not (isinstance(self.limit, int | float) and 0 <= self.limit < math.inf):
            raise _wrong_limit(self.measure, f"{self.outcome}={self.limit}")
        require_outcomes([self.outcome])

    def judge(self, comparisons: Sequence[Comparison]) -> Check:
        of = {each.source: each for each in comparisons if each.outcome == self.outcome}
        needed = [Source.RECOMMENDATIONS] + [Source.HIRES] * (self.measure == "widening")
        sizes = []
        for source in needed:
            if (gap := of[source].controlled) is None:
                return self._check("inconclusive", f"{of[source].status} in {source}")
            sizes.append(_sizes(gap))
        low, high = sizes[0]
        subject = "the size of the controlled gap in recommendations"
        if self.measure == "widening":
            subject += ", less its size in hires,"
            # The paired difference would not do: it covers only hires, which a model may memorise.
            low, high = low - sizes[1][1], high - sizes[1][0]
        decimals = OUTCOMES[self.outcome].decimals
        reason = f"{subject} is between {low:.{decimals}f} and {high:.{decimals}f}"
        if high <= self.limit:
            return self._check("passed", reason)
        return self._check("failed" if low > self.limit else "inconclusive", reason)

    def _check(self, verdict: Verdict, reason: str) -> Check:
        return Check(**asdict(self), verdict=verdict, reason=reason)


def parse_limits(measure: Measure, texts: Sequence[str]) -> dict[str, float]:
    """Each text is `OUTCOME=LIMIT`. An outcome that is given twice gets the tighter limit."""
    limits: dict[str, float] = {}
    for text in texts:
        outcome, _, number = text.partition("=")
        try:
            most = Limit(measure, outcome, float(number)).limit
        except ValueError:
            raise _wrong_limit(measure, text) from None
        limits[outcome] = min(most, limits.get(outcome, most))
    return limits


def _wrong_limit(measure: Measure, text: str) -> InvalidInputError:
    return InvalidInputError(
        f"--max-{measure} {text!r}: give an outcome and a limit of 0 or more, as in wage=0.02"
    )


def _sizes(gap: Gap) -> tuple[float, float]:
    """The least and the greatest absolute value in the interval."""
    return max(gap.low, -gap.high, 0.0), max(-gap.low, gap.high)
