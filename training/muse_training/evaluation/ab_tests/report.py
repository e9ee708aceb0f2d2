"""An A/B test's results as an HTML page, as JSON, and as a short table in the terminal."""

import textwrap
from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from rich.table import Table

from muse_jobs.io.report_page import (
    ACCENT,
    GREY,
    GRID,
    Report,
    as_svg,
    render_page,
    render_summary,
    summary_table,
)
from muse_training.evaluation.ab_tests.outcomes import MEASURES
from muse_training.evaluation.ab_tests.results import (
    FEWEST_SEEKERS,
    LEVEL,
    SPLIT_LEVEL,
    Result,
    Results,
    describe_change,
)

_PLOTS_PER_ROW = 3


def build_report(results: Results) -> Report:
    drawn = [name for name, arms in results.measures.items() if any(r.mean for r in arms.values())]
    html = render_page(
        "muse_training/evaluation/ab_tests/report.html",
        results,
        plot=as_svg(partial(_draw_means, results, drawn)) if drawn else "",
        measures=MEASURES,
        describe_mean=_describe_mean,
        describe_change=describe_change,
        fewest=FEWEST_SEEKERS,
        level=LEVEL,
        split_level=SPLIT_LEVEL,
    )
    return Report(
        html=html,
        json=results.model_dump_json(indent=1),
        summary=render_summary(_summary(results), results.split.description, *results.findings),
        warnings=results.warnings,
        passed=not results.split.mismatch,
    )


def _summary(results: Results) -> Table:
    table = summary_table("measure", "arm", "seekers", "mean (95% interval)", left=2)
    _, names, seekers, means = table.columns
    names.overflow, seekers.no_wrap, means.no_wrap = "fold", True, True
    for measure, arms in results.recorded.items():
        for arm, result in arms.items():
            title = MEASURES[measure].title if arm == results.control else ""
            table.add_row(title, arm, f"{result.seekers:,}", _describe_mean(measure, result))
    return table


def _describe_mean(measure: str, result: Result) -> str:
    mean, shown = result.mean, MEASURES[measure].format
    return f"{shown(mean.value)} ({shown(mean.low)} to {shown(mean.high)})" if mean else "too few"


def _draw_means(results: Results, names: list[str], figure: Figure) -> None:
    rows, arms = -(-len(names) // _PLOTS_PER_ROW), len(results.arms)
    figure.set_figheight(rows * (0.8 + 0.4 * arms))
    labels = [textwrap.fill(arm, 30) for arm in results.arms]
    for number, name in enumerate(names):
        axes = figure.add_subplot(rows, _PLOTS_PER_ROW, number + 1)
        for place, result in enumerate(results.measures[name].values()):
            if mean := result.mean:
                colour = ACCENT if place else GREY
                axes.hlines(place, mean.low, mean.high, color=colour, linewidth=2)
                axes.plot(mean.value, place, "o", color=colour)
        axes.set_title(MEASURES[name].title, loc="left", fontsize=11)
        axes.set_yticks(range(arms), [""] * arms if number % _PLOTS_PER_ROW else labels)
        axes.set_ylim(arms - 0.5, -0.5)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        if MEASURES[name].is_rate:
            axes.xaxis.set_major_formatter(lambda share, _: f"{share * 100:g}%")
        axes.grid(axis="x", color=GRID)
