"""The audit as an HTML page, as JSON, and in the terminal."""

import math
from functools import partial

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from rich.table import Table

from muse_jobs.io.report_page import (
    ACCENT,
    GREY,
    GRID,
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
from muse_training.fairness.audit.results import Results

_BRIEF = (Source.RECOMMENDATIONS, Source.HIRES, Source.APPLICATIONS)
_COLUMNS = {
    **dict.fromkeys(("outcome", "source", "status"), pl.String),
    **dict.fromkeys(Gap.model_fields, pl.Float64),
}
_PANELS_PER_ROW = 3
_LABEL_CHARACTERS = 40


def build_report(results: Results) -> Report:
    html = render_page(
        "muse_training/fairness/audit/report.html",
        results,
        plot=as_svg(partial(_forest_plot, results)),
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


def _forest_plot(results: Results, figure: Figure) -> None:
    """A panel for each outcome, and a row for each source."""
    columns = min(len(results.findings), _PANELS_PER_ROW)
    rows = math.ceil(len(results.findings) / columns)
    figure.set_figheight(0.4 + 2.2 * rows)
    panels = list(figure.subplots(rows, columns, sharey=True, squeeze=False).flat)
    for axes, outcome in zip(panels, results.findings, strict=False):
        axes.set_title(results.label(outcome)[:_LABEL_CHARACTERS], loc="left", fontsize=10)
        _panel(axes, results.of(outcome))
    for axes in panels[len(results.findings) :]:
        axes.set_visible(False)
    keys = {
        "raw": Line2D([], [], color=GREY, marker="o"),
        "controlled": Line2D([], [], color=ACCENT, marker="o"),
        "hollow: not significant, once corrected for the number of tests": Line2D(
            [], [], color=ACCENT, marker="o", markerfacecolor="white"
        ),
    }
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=3, frameon=False)


def _panel(axes: Axes, comparisons: list[Comparison]) -> None:
    axes.set_yticks(range(len(Source)), [source.value for source in Source])
    axes.set_ylim(len(Source) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.axhspan(2.5, len(Source), color=GRID)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    if any(each.raw for each in comparisons):
        axes.axvline(0, color="#1c2026", linewidth=0.8)
    else:
        axes.set_xticks([])
    for row, each in enumerate(comparisons):
        if each.raw:
            _mark(axes, each.raw, row - 0.17, GREY)
        if each.controlled:
            _mark(axes, each.controlled, row + 0.17, ACCENT)
        else:
            place = axes.get_yaxis_transform()
            axes.text(0.02, row + 0.3, each.status.value, transform=place, size=8, color="#c2410c")


def _mark(axes: Axes, gap: Gap, height: float, colour: str) -> None:
    axes.hlines(height, gap.low, gap.high, color=colour, linewidth=1.6)
    face = colour if gap.detected else "white"
    axes.plot(gap.value, height, "o", color=colour, markerfacecolor=face, markersize=5)
