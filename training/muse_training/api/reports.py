"""Evaluating and auditing a model."""

from collections.abc import Mapping, Sequence
from typing import Literal

from muse_jobs.io.report_page import Report
from muse_training.api.arguments import (
    DatasetLike,
    SettingsLike,
    Table,
    as_dataset,
    as_table,
    require_choice,
    require_count,
    table_settings,
)
from muse_training.api.models import Model, ModelLike, as_model


def evaluate(
    model: ModelLike,
    dataset: DatasetLike,
    *,
    history: DatasetLike | None = None,
    against: ModelLike | None = None,
    max_drop: float | None = None,
    gate_metric: str = "recall@10",
    gate_on: Literal["all", "hires", "applications"] = "all",
    baselines: bool = True,
    max_seekers: int | None = None,
    settings: SettingsLike = None,
) -> Report:
    """Scores a model on the pairs that it did not train on, beside baselines.

    `against` is the champion to compare with. The report has not `passed` if the model's
    `gate_metric` is more than `max_drop` below the champion's. It samples 5,000 seekers by
    default, or 1,000 if baselines must rank over 200,000 open ads and there is no gate.
    """
    from muse_training.evaluation.report import build_report
    from muse_training.evaluation.run import GateRule, run_evaluation

    if max_seekers is not None:
        require_count("max_seekers", max_seekers, 50_000)
    require_choice("gate_on", gate_on, ("all", "hires", "applications"))
    with table_settings(settings):
        results = run_evaluation(
            as_model(model),
            as_dataset("dataset", dataset),
            earlier=None if history is None else as_dataset("history", history),
            champion=None if against is None else as_model(against),
            gate=None if max_drop is None else GateRule(max_drop, gate_metric, gate_on),
            baselines=baselines,
            max_seekers=max_seekers,
        )
    return build_report(results)


def audit(
    model: Model | Table,
    dataset: DatasetLike,
    *,
    attribute: str = "gender",
    outcomes: Sequence[str] | None = None,
    top: int = 1,
    ranker: str | None = None,
    max_gap: Mapping[str, float] | None = None,
    max_widening: Mapping[str, float] | None = None,
    max_seekers: int = 50_000,
    settings: SettingsLike = None,
) -> Report:
    """Measures the gaps between two groups of seekers, in recommendations and in the market.

    `model` may also be any system's recommendations, as a table of `seeker_id`, `ad_id` and `rank`.
    The report has `passed` only if every limit, such as `max_gap={"wage": 0.02}`, is shown to hold.
    """
    from muse_training.fairness.audit.gate import Limit
    from muse_training.fairness.audit.outcomes import OUTCOMES
    from muse_training.fairness.audit.report import build_report
    from muse_training.fairness.audit.run import Study, run_audit

    require_count("top", top, 1_000)
    require_count("max_seekers", max_seekers)
    limits = [Limit("gap", *each) for each in (max_gap or {}).items()]
    limits += [Limit("widening", *each) for each in (max_widening or {}).items()]
    names = [outcomes] if isinstance(outcomes, str) else list(outcomes or OUTCOMES)
    study = Study(attribute, names, top, ranker, limits, max_seekers)
    audited = as_model(model) if isinstance(model, Model) else as_table("model", model)
    with table_settings(settings):
        return build_report(run_audit(audited, as_dataset("dataset", dataset), study))
