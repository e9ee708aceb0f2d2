"""The plots of a load test's page."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from muse_jobs.io.report_page import ACCENT, GREY, GRID, PALE
from muse_loadtest.load.progress import shown
from muse_loadtest.load.results import PERCENTILES, Results, Stretch

_FAILED, _REFUSED = "#c2410c", "#e69f00"


def over_time(results: Results, figure: Figure) -> None:
    latency, flow = figure.subplots(1, 2)
    seconds = [second for step in results.steps for second in step.timeline]
    widths = np.array([each.seconds for each in seconds])
    edges = [0, *widths.cumsum()]
    for name, colour in (("p50", PALE), ("p99", ACCENT)):
        values = [_ms(each, name) for each in seconds]
        latency.stairs(values, edges, baseline=None, color=colour, linewidth=1.6, label=name)
    _latency_axis(latency, results, "Seconds")
    reads = [each.reads for each in seconds]
    flow.stairs([each.sent for each in reads] / widths, edges, fill=True, color=GRID, label="sent")
    for label, colour, counts in (
        ("in time", ACCENT, [each.in_time for each in reads]),
        ("refused", _REFUSED, [each.refused for each in reads]),
        ("error or partial", _FAILED, [each.errors + each.partial for each in reads]),
    ):
        if any(counts) or colour == ACCENT:
            flow.stairs(counts / widths, edges, baseline=None, color=colour, lw=1.6, label=label)
    flow.set(xlabel="Seconds", ylabel="Reads a second", ylim=(0, None))
    _finish(flow)


def by_rate(results: Results, before: Results | None, figure: Figure) -> None:
    tail, knee = figure.subplots(1, 2)
    for run, colour, label in ((results, ACCENT, "this run"), (before, GREY, "earlier")):
        if run:
            steps = sorted(run.steps, key=lambda step: step.rate)
            best = next((each for each in steps if each.rate == run.highest_rate), steps[0])
            spread = [_ms(best, name) for name in PERCENTILES]
            tail.plot(spread, "o-", color=colour, label=f"{label}, at {shown(best.rate)}/s")
            rates, p99 = [each.rate for each in steps], [_ms(each, "p99") for each in steps]
            knee.plot(rates, p99, "o-", color=colour, label=f"p99, {label}")
    tail.set_xticks(range(len(PERCENTILES)), list(PERCENTILES))
    _latency_axis(tail, results, "Percentile")
    _latency_axis(knee, results, "Calls a second")
    knee.set_xlim(0, 1.05 * knee.get_xlim()[1])


def _ms(stretch: Stretch, name: str) -> float:
    return stretch.reads.latency_ms[name] or np.nan


def _latency_axis(axes: Axes, results: Results, across: str) -> None:
    axes.axhline(results.target.p99_ms, color=_FAILED, linestyle=":", label="target p99")
    axes.set(xlabel=across, ylabel="Latency of reads, ms", yscale="log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    _finish(axes)


def _finish(axes: Axes) -> None:
    axes.grid(color=GRID)
    axes.set_axisbelow(True)
    axes.legend(frameon=False, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1), fontsize=9)
