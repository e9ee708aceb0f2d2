"""What a candidate must pass: a comparison with the serving model, and any limits on fairness."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import polars as pl

from muse_jobs.cli.retraining import Gates
from muse_jobs.errors import InvalidInputError
from muse_jobs.model.folder import Model
from muse_training.evaluation.metrics import METRICS, Resampler, Tally, tally
from muse_training.evaluation.queries import HeldOutQueries
from muse_training.evaluation.systems import ranker_family, run_family

if TYPE_CHECKING:
    from muse_training.fairness.audit.gate import Limit

_SMALL_DROP, _LARGEST_SHARE = 0.005, 0.1
_AUDITED_SEEKERS = 50_000


class Verdict(NamedTuple):
    passed: bool
    description: str


@dataclass(frozen=True)
class Comparison:
    """With the serving model, on pairs that neither has seen."""

    queries: HeldOutQueries
    serving: Tally
    gates: Gates

    @classmethod
    def of(cls, serving: Model, queries: HeldOutQueries, gates: Gates) -> Self:
        return cls(queries, _tally(serving, queries), gates)

    def judge(self, candidate: Model, *, is_update: bool) -> Verdict:
        """An update changes little, and is refused only if it is worse. Any other must win."""
        metric, resampler = self.gates.gate_metric, Resampler(len(self.serving.totals))
        before = resampler.estimates(self.serving)[metric].value
        change = resampler.differences(_tally(candidate, self.queries), self.serving)[metric]
        allowed = self.gates.max_drop
        if allowed is None and is_update:
            chance = (change.high - change.low) / 2
            allowed = max(_SMALL_DROP, min(chance, _LARGEST_SHARE * before))
        passed = change.value > 0 if allowed is None else change.value >= -allowed
        return Verdict(
            passed,
            f"Gate {'passed' if passed else 'failed'}: on {len(self.queries.pairs):,} pairs that "
            f"neither model saw, {metric} went from {before:.4f} to {before + change.value:.4f} "
            f"({change.low:+.4f} to {change.high:+.4f}), and "
            f"{'must rise' if allowed is None else f'may drop by {allowed:.4f}'}.",
        )


def require_valid(gates: Gates) -> None:
    if gates.gate_metric not in METRICS:
        raise InvalidInputError(
            f"no metric {gates.gate_metric!r}; choose from {', '.join(METRICS)}"
        )
    if gates.max_gap or gates.max_widening:
        _limits(gates)


def judge_fairness(candidate: Model, dataset: Path, gates: Gates) -> list[Verdict]:
    if not (gates.max_gap or gates.max_widening):
        return []
    from muse_training.fairness.audit.run import Study, run_audit

    study = Study(gates.attribute, (), 1, None, _limits(gates), _AUDITED_SEEKERS)
    checks = run_audit(candidate, dataset, study).checks
    return [Verdict(check.verdict == "passed", check.description) for check in checks]


def _limits(gates: Gates) -> list["Limit"]:
    """The audit's libraries take seconds to load, so a run with no limit leaves them."""
    from muse_training.fairness.audit.gate import Limit, parse_limits

    gaps = parse_limits("gap", gates.max_gap or ())
    widenings = parse_limits("widening", gates.max_widening or ())
    limits = [Limit("gap", *each) for each in gaps.items()]
    return limits + [Limit("widening", *each) for each in widenings.items()]


def _tally(model: Model, queries: HeldOutQueries) -> Tally:
    family = ranker_family(model, [model.card.default_ranker])
    (run,) = run_family(family, queries, f"Ranking with model {model.card.id}").values()
    pairs = queries.pairs.select("query", pl.col("seeker_id").rank("dense"))
    return tally(run.ranks, *(column.to_numpy() for column in pairs))
