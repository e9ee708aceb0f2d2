"""The audit as an HTML page, as JSON, and in the terminal."""

from functools import partial

import polars as pl
from rich.table import Table

from muse_jobs.io.report_page import (
    Report,
    as_svg,
    printable,
    render_page,
    render_summary,
    summary_table,
)
from muse_training.fairness.audit.estimates import FEWEST_IN_A_GROUP, PROPENSITIES, Gap
from muse_training.fairness.audit.findings import interval
from muse_training.fairness.audit.gaps import Comparison, Source
from muse_training.fairness.audit.outcomes import OUTCOMES
from muse_training.fairness.audit.plots import forest
from muse_training.fairness.audit.results import Results

_BRIEF = (Source.RECOMMENDATIONS, Source.HIRES, Source.APPLICATIONS)
_COLUMNS = {
    **dict.fromkeys(("outcome", "source", "status"), pl.String),
    **dict.fromkeys(Gap.model_fields, pl.Float64),
}


def build_report(results: Results) -> Report:
    html = render_page(
        "muse_training/fairness/audit/report.html",
        results,
        plot=as_svg(partial(forest, results)),
        outcomes=OUTCOMES,
        interval=interval,
        fewest=FEWEST_IN_A_GROUP,
        propensities=PROPENSITIES,
    )
    return Report(
        html=html,
        json=results.model_dump_json(indent=1),
        summary=render_summary(_summary(results), *results.recall_findings),
        table=pl.DataFrame(map(_row, results.comparisons), _COLUMNS),
        warnings=results.warnings,
        verdicts=[check.description for check in results.checks],
        passed=results.passed,
    )


def _row(comparison: Comparison) -> dict[str, object]:
    names = comparison.model_dump(mode="json", include={"outcome", "source", "status"})
    return names | dict(comparison.controlled or {})


def _summary(results: Results) -> Table:
    table = summary_table(
        "outcome",
        *_BRIEF,
        title="Controlled gaps, {} less {}".format(*map(printable, results.groups)),
        caption="± gives the 95% interval; * is significant after Holm's correction",
    )
    for outcome in results.findings:
        shown = (each for each in results.of(outcome) if each.source in _BRIEF)
        table.add_row(outcome, *map(_cell, shown))
    return table


def _cell(comparison: Comparison) -> str:
    gap, decimals = comparison.controlled, OUTCOMES[comparison.outcome].decimals
    if gap is None:
        return comparison.status.value
    mark = "*" if gap.detected else ""
    return f"{mark}{gap.value:+.{decimals}f} ± {gap.high - gap.value:.{decimals}f}"
