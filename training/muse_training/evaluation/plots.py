"""The report's plots."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from muse_jobs.io.report_page import ACCENT, GREY, GRID, PALE
from muse_jobs.ranking.rankers import FIRST_TIER
from muse_training.evaluation.results import Group, Results

_OTHERS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", GREY, "#000000")


def overview(results: Results, group: Group, figure: Figure) -> None:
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
