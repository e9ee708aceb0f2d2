"""The results as an HTML page, as JSON, and as a short table in the terminal."""

from collections.abc import Iterator
from functools import partial

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from rich.table import Table

from muse_jobs.io.report_page import (
    ACCENT,
    GREY,
    GRID,
    PALE,
    Report,
    as_svg,
    render_page,
    render_summary,
    summary_table,
)
from muse_jobs.ranking.rankers import FIRST_TIER
from muse_training.evaluation.metrics import METRICS, RESAMPLES
from muse_training.evaluation.results import KIND, Group, Results

_BRIEF = ("recall@10", "recall@100", "ndcg@100")
_OTHERS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", GREY, "#000000")


def build_report(results: Results) -> Report:
    plots = {kind: as_svg(partial(_draw, results, group)) for kind, group in results.kinds.items()}
    template = "muse_training/evaluation/report.html"
    return Report(
        html=render_page(template, results, metrics=METRICS, resamples=RESAMPLES, plots=plots),
        json=results.model_dump_json(indent=1),
        summary=render_summary(*_summaries(results)),
        table=pl.DataFrame(
            {"pairs": kind, "system": system, "metric": metric, **estimate.model_dump()}
            for kind, group in results.groups[KIND].items()
            for system, scores in group.systems.items()
            for metric, estimate in scores.metrics.items()
        ),
        warnings=results.warnings,
        verdicts=[results.gate.description] if results.gate else [],
        passed=results.gate is None or results.gate.passed,
    )


def _summaries(results: Results) -> Iterator[Table]:
    for kind, group in results.kinds.items():
        if kind == "applications":
            continue
        title = f"{kind}: {group.pairs:,} pairs of {group.seekers:,} seekers"
        table = summary_table("system", *_BRIEF, "ms", title=title)
        for name, system in results.systems.items():
            if system.role != "facets":
                values = (f"{group.systems[name].metrics[metric].value:.3f}" for metric in _BRIEF)
                label = f"{name} (default)" if name == results.reference else name
                table.add_row(label, *values, f"{system.cpu_ms_a_query:.2f}")
        yield table


def _draw(results: Results, group: Group, figure: Figure) -> None:
    curves, bars = figure.subplots(1, 2, width_ratios=(3, 2))
    _recall_curves(curves, results, group)
    _recall_bars(bars, results, group)


def _recall_curves(axes: Axes, results: Results, group: Group) -> None:
    others = [
        name for name, system in results.systems.items() if system.role in ("baseline", "rival")
    ]
    colours = {results.reference: ACCENT}
    colours.setdefault(FIRST_TIER, PALE)
    for name, colour in (colours | dict(zip(others, _OTHERS, strict=False))).items():
        curve, width = group.systems[name].recall_curve, 2.6 if name == results.reference else 1.4
        axes.plot(list(curve), list(curve.values()), label=name, color=colour, linewidth=width)
    axes.set(xscale="log", xlabel="Ads in the list", ylabel="Recall", ylim=(0, 1.02))
    axes.set_xticks([1, 10, 100, 1_000], ["1", "10", "100", "1,000"])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(color=GRID)
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))


def _recall_bars(axes: Axes, results: Results, group: Group) -> None:
    recalls = {
        name: group.systems[name].metrics["recall@10"]
        for name, system in results.systems.items()
        if system.role != "facets"
    }
    for name, recall in sorted(recalls.items(), key=lambda item: item[1].value):
        colour = PALE if results.systems[name].role == "muse" else GREY
        axes.barh(name, recall.value, color=ACCENT if name == results.reference else colour)
        axes.hlines(name, recall.low, recall.high, color="#1c2026", linewidth=1.2)
    axes.set_xlabel("Recall@10, with its 95% interval")
