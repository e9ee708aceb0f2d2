"""What a candidate must pass: a comparison with the serving model, and any limits on fairness."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import polars as pl

from muse_jobs.cli.retraining import Gates
from muse_jobs.errors import InvalidInputError
from muse_jobs.model.folder import Model
from muse_jobs.numeric.arrays import Doubles
from muse_training.evaluation.metrics import METRICS, Estimate, Resampler, Tally, tally
from muse_training.evaluation.queries import HeldOutQueries
from muse_training.evaluation.systems import Run, ranker_family, run_family
from muse_training.retraining.shown_lists import ShownLists, presumed_showings

if TYPE_CHECKING:
    from muse_training.fairness.audit.gate import Limit

_SMALL_DROP, _LARGEST_SHARE = 0.005, 0.1
_STILL_FOUND = 100
_AUDITED_SEEKERS = 50_000


class Verdict(NamedTuple):
    passed: bool
    description: str


@dataclass(frozen=True)
class Comparison:
    """With the serving model, on pairs that neither has seen."""

    queries: HeldOutQueries
    lists: ShownLists | None
    """If it is set, `queries` are its own, and the models are compared on its order."""
    serving: Doubles
    """The serving model's rank of each pair."""
    gates: Gates

    @classmethod
    def of(
        cls,
        serving: Model,
        queries: HeldOutQueries,
        interactions: pl.DataFrame,
        gates: Gates,
        *,
        follow_answers: bool,
    ) -> Self:
        """If most pairs `follow_answers` of the service, they came from lists, recorded or not."""
        if not (lists := ShownLists.of(queries, interactions)):
            run = _run(serving, queries)
            if follow_answers:
                shown = [interactions, presumed_showings(queries, run.heads)]
                lists = ShownLists.of(queries, pl.concat(shown, how="diagonal_relaxed"))
            if not lists:
                return cls(queries, None, run.ranks, gates)
        return cls(lists.queries, lists, _run(serving, lists.queries).ranks, gates)

    def judge(self, candidate: Model, *, is_update: bool) -> Verdict:
        """An update changes little, and is refused only if it is worse. Any other must win."""
        ranks = _run(candidate, self.queries).ranks
        if not self.lists:
            metric, old, new = self.gates.gate_metric, self._tally(self.serving), self._tally(ranks)
            resampler = Resampler(len(old.totals))
            before, change = resampler.estimates(old)[metric], resampler.differences(new, old)
            return self._verdict(len(ranks), metric, before.value, change[metric], is_update)
        chosen = self.queries.pairs["chosen"].to_numpy()
        # Order says nothing of the ads that were not shown, which a bad model would put first.
        found, kept = ((each[chosen] <= _STILL_FOUND).mean() for each in (self.serving, ranks))
        if kept < (1 - _LARGEST_SHARE) * found:
            return Verdict(
                False,
                f"Gate failed: on {chosen.sum():,} pairs that neither model saw, "
                f"recall@{_STILL_FOUND} went from {found:.4f} to {kept:.4f}, "
                "and may drop by a tenth.",
            )
        order, gain = self.lists.order(self.serving), self.lists.change(self.serving, ranks)
        return self._verdict(chosen.sum(), "the AUC among the ads shown", order, gain, is_update)

    def _verdict(
        self, pairs: int, metric: str, before: float, change: Estimate, is_update: bool
    ) -> Verdict:
        allowed = self.gates.max_drop
        if allowed is None and is_update:
            chance = (change.high - change.low) / 2
            allowed = max(_SMALL_DROP, min(chance, _LARGEST_SHARE * before))
        passed = change.value > 0 if allowed is None else change.value >= -allowed
        return Verdict(
            passed,
            f"Gate {'passed' if passed else 'failed'}: on {pairs:,} pairs that "
            f"neither model saw, {metric} went from {before:.4f} to {before + change.value:.4f} "
            f"({change.low:+.4f} to {change.high:+.4f}), and "
            f"{'must rise' if allowed is None else f'may drop by {allowed:.4f}'}.",
        )

    def _tally(self, ranks: Doubles) -> Tally:
        pairs = self.queries.pairs.select("query", pl.col("seeker_id").rank("dense"))
        return tally(ranks, *(column.to_numpy() for column in pairs))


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


def _run(model: Model, queries: HeldOutQueries) -> Run:
    family = ranker_family(model, [model.card.default_ranker])
    (run,) = run_family(family, queries, f"Ranking with model {model.card.id}").values()
    return run
