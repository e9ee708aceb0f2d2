"""Every number of an A/B test's report."""

from collections.abc import Iterator, Mapping

import polars as pl
from pydantic import BaseModel
from scipy import stats

from muse_jobs.ab_tests.definition import Experiment
from muse_training.evaluation.ab_tests.inference import Mean
from muse_training.evaluation.ab_tests.outcomes import MEASURES, outcomes_of
from muse_training.evaluation.metrics import Difference, Estimate, holm

FEWEST_SEEKERS = 30
LEVEL = 0.05
SPLIT_LEVEL = 0.001
"""Strict, because the split is checked at every look."""
_FEWEST_EXPECTED = 5
"""In each arm, for the chi-squared test to hold."""


class Arm(BaseModel, frozen=True):
    ranker: str
    seekers: int
    expected_share: float


class Split(BaseModel, frozen=True):
    p_value: float | None
    """`None` if there are too few seekers to tell."""
    mismatch: bool

    @property
    def description(self) -> str:
        if self.p_value is None:
            return "Too few seekers to check the split."
        if self.mismatch:
            return (
                f"The split is not as defined (p = {self.p_value:.2g}). Some arm loses seekers or "
                "events, or the weights changed: trust no comparison until you know why."
            )
        return f"The split agrees with the weights (p = {self.p_value:.2g})."


class Comparison(Difference, frozen=True):
    """An arm less the control."""

    adjusted_p_value: float
    significant: bool


class Result(BaseModel, frozen=True):
    """One measure in one arm. What too few seekers would stand for is `None`."""

    seekers: int
    mean: Estimate | None
    difference: Comparison | None


class Results(BaseModel, frozen=True):
    experiment: str
    control: str
    arms: dict[str, Arm]
    split: Split
    measures: dict[str, dict[str, Result]]
    """By measure, then by arm."""
    warnings: list[str]

    @property
    def recorded(self) -> dict[str, dict[str, Result]]:
        """The measures for which any seeker has a value."""
        measures = self.measures.items()
        return {name: arms for name, arms in measures if any(r.seekers for r in arms.values())}

    def comparisons(self) -> Iterator[tuple[str, str, Comparison]]:
        """With their measure and arm."""
        for measure, arms in self.measures.items():
            for arm, result in arms.items():
                if result.difference:
                    yield measure, arm, result.difference

    @property
    def findings(self) -> list[str]:
        if not (comparisons := list(self.comparisons())):
            return [f"Too little data to compare: an arm needs {FEWEST_SEEKERS} seekers."]
        return [
            f"{MEASURES[measure].title}: {arm} is {'above' if each.value > 0 else 'below'} "
            f"{self.control}, {describe_change(measure, each)}."
            for measure, arm, each in comparisons
            if each.significant
        ] or ["No difference was found. The intervals say how large a one could have been missed."]


def describe_change(measure: str, change: Estimate) -> str:
    shown = MEASURES[measure].format_change
    unit = " points" if MEASURES[measure].is_rate else ""
    return f"{shown(change.value)}{unit} ({shown(change.low)} to {shown(change.high)})"


def analyse(experiment: Experiment, events: pl.DataFrame) -> Results:
    outcomes, control = outcomes_of(events), next(iter(experiment.arms))
    seekers = {arm: outcomes.seekers.filter(arm=arm) for arm in experiment.arms}
    arms = {
        name: Arm(ranker=experiment.arms[name].ranker, seekers=len(seekers[name]), expected_share=s)
        for name, s in experiment.shares.items()
    }
    means = {
        (name, arm): Mean.of(values.to_numpy(), measure.highest)
        for name, measure in MEASURES.items()
        for arm in arms
        if len(values := seekers[arm][name].drop_nulls()) >= FEWEST_SEEKERS
    }
    comparisons = _compare(means, control)

    def result(measure: str, arm: str) -> Result:
        mean = means.get((measure, arm))
        return Result(
            seekers=seekers[arm][measure].count(),
            mean=mean.estimate() if mean else None,
            difference=comparisons.get((measure, arm)),
        )

    measures = {measure: {arm: result(measure, arm) for arm in arms} for measure in MEASURES}
    return Results(
        experiment=experiment.name,
        control=control,
        arms=arms,
        split=_check_split(arms),
        measures=measures,
        warnings=outcomes.warnings,
    )


def _compare(
    means: Mapping[tuple[str, str], Mean], control: str
) -> dict[tuple[str, str], Comparison]:
    differences = {
        (measure, arm): mean.less(means[measure, control])
        for (measure, arm), mean in means.items()
        if arm != control and (measure, control) in means
    }
    adjusted = holm([each.p_value for each in differences.values()])
    return {
        key: Comparison(**vars(each), adjusted_p_value=p_value, significant=p_value < LEVEL)
        for (key, each), p_value in zip(differences.items(), adjusted, strict=True)
    }


def _check_split(arms: Mapping[str, Arm]) -> Split:
    counts = [arm.seekers for arm in arms.values()]
    expected = [arm.expected_share * sum(counts) for arm in arms.values()]
    if min(expected) < _FEWEST_EXPECTED:
        return Split(p_value=None, mismatch=False)
    p_value = float(stats.chisquare(counts, expected).pvalue)
    return Split(p_value=p_value, mismatch=p_value < SPLIT_LEVEL)
