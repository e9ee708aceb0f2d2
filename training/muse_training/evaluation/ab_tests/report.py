"""An experiment's results as an HTML page, as JSON, and as a short table in the terminal."""

import textwrap
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from rich import box
from rich.console import Console
from rich.table import Column, Table

from muse_jobs.io.report_page import ACCENT, GREY, GRID, as_svg, write_page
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


def write_report(results: Results, page: Path) -> None:
    drawn = [name for name, arms in results.measures.items() if any(r.mean for r in arms.values())]
    write_page(
        page,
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


def print_summary(results: Results) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    headers = "seekers", "mean (95% interval)"
    numbers = (Column(header, justify="right", no_wrap=True) for header in headers)
    table = Table("measure", Column("arm", overflow="fold"), *numbers, box=box.SIMPLE_HEAD)
    for measure, arms in results.recorded.items():
        for arm, result in arms.items():
            title = MEASURES[measure].title if arm == results.control else ""
            table.add_row(title, arm, f"{result.seekers:,}", _describe_mean(measure, result))
    console.print(table)
    for line in (results.split.description, *results.findings):
        console.print(line, soft_wrap=True)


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
