"""The report's plots, as SVG to place in the page."""

import io
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from muse_jobs.ranking.rankers import FIRST_TIER
from muse_training.evaluation.results import Group, Results

_ACCENT, _MUSE, _GREY = "#0b5cad", "#7fb0de", "#8a8f98"
_OTHERS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#8a8f98", "#000000")
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "svg.fonttype": "none",
    "svg.hashsalt": "muse",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
}


def overview(results: Results, group: Group) -> str:
    with matplotlib.rc_context(_STYLE):
        figure = Figure((10.5, 3.7), layout="constrained")
        curves, bars = figure.subplots(1, 2, width_ratios=(3, 2))
        _recall_curves(curves, results, group)
        _recall_bars(bars, results, group)
        drawing = io.StringIO()
        figure.savefig(
            drawing, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Type", "Format"))
        )
    svg = drawing.getvalue()
    return svg[svg.index("<svg") :]


def _recall_curves(axes: Axes, results: Results, group: Group) -> None:
    others = [
        name for name, system in results.systems.items() if system.role in ("baseline", "rival")
    ]
    colours = {results.reference: _ACCENT}
    colours.setdefault(FIRST_TIER, _MUSE)
    for name, colour in (colours | dict(zip(others, _OTHERS, strict=False))).items():
        curve, width = group.systems[name].recall_curve, 2.6 if name == results.reference else 1.4
        axes.plot(list(curve), list(curve.values()), label=name, color=colour, linewidth=width)
    axes.set(xscale="log", xlabel="Ads in the list", ylabel="Recall", ylim=(0, 1.02))
    axes.set_xticks([1, 10, 100, 1_000], ["1", "10", "100", "1,000"])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(color="#eceef1")
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))


def _recall_bars(axes: Axes, results: Results, group: Group) -> None:
    recalls = {
        name: group.systems[name].metrics["recall@10"]
        for name, system in results.systems.items()
        if system.role != "facets"
    }
    for name, recall in sorted(recalls.items(), key=lambda item: item[1].value):
        colour = _MUSE if results.systems[name].role == "muse" else _GREY
        axes.barh(name, recall.value, color=_ACCENT if name == results.reference else colour)
        axes.hlines(name, recall.low, recall.high, color="#1c2026", linewidth=1.2)
    axes.set_xlabel("Recall@10, with its 95% interval")
