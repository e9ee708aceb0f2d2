"""The curve as an HTML page, as JSON, and in the terminal."""

from collections.abc import Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from muse_jobs.io.report_page import (
    ACCENT,
    GREY,
    PALE,
    Report,
    as_svg,
    render_page,
    render_summary,
    summary_table,
)
from muse_training.evaluation.metrics import Estimate
from muse_training.fairness.audit.estimates import Gap
from muse_training.fairness.debiasing.curve import RECALL, Curve, Point

_PANELS_PER_ROW = 3


def build_report(curve: Curve) -> Report:
    header, *rows = _rows(curve)
    table = summary_table(*header, left=0, padding=(0, 0, 0, 1), pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*row)
    template, plot = "muse_training/fairness/debiasing/report.html", as_svg(partial(_draw, curve))
    return Report(
        html=render_page(template, curve, plot=plot, rows=[header, *rows]),
        json=curve.model_dump_json(indent=1),
        summary=render_summary(table),
    )


def _rows(curve: Curve) -> list[list[str]]:
    """The rows of the table, starting with its header."""
    gaps = (f"{gap.outcome} gap" for gap in curve.points[0].gaps)
    return [["strength", RECALL, "MUSE.0's", "probe's AUC", *gaps]] + [
        [
            f"{point.strength:g}",
            *map(_cell, (point.recall, point.first_tier_recall, point.leakage)),
            *(_cell(gap.controlled) if gap.controlled else gap.status.value for gap in point.gaps),
        ]
        for point in curve.points
    ]


def _cell(figure: Estimate | Gap) -> str:
    return f"{figure.value:z.3f}±{(figure.high - figure.low) / 2:.3f}"


def _draw(curve: Curve, figure: Figure) -> None:
    points = curve.points
    panels: dict[str, tuple[float, Sequence[Estimate | Gap | None]]] = {
        "probe's AUC": (0.5, [point.leakage for point in points])
    }
    for gaps in zip(*(point.gaps for point in points), strict=True):
        if any(gap.controlled for gap in gaps):
            panels[f"controlled gap: {gaps[0].outcome}"] = 0, [gap.controlled for gap in gaps]
    columns = min(len(panels), _PANELS_PER_ROW)
    rows = -(-len(panels) // columns)
    figure.set_figheight(3.3 * rows)
    for number, (label, (neutral, figures)) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number, xlabel=label, ylabel=RECALL)
        axes.axvline(neutral, color=GREY, linewidth=0.8)
        _trace(axes, [(p, each) for p, each in zip(points, figures, strict=True) if each])


def _trace(axes: Axes, marks: Sequence[tuple[Point, Estimate | Gap]]) -> None:
    for point, figure in marks:
        recall, place = point.recall, (figure.value, point.recall.value)
        axes.hlines(recall.value, figure.low, figure.high, color=PALE)
        axes.vlines(figure.value, recall.low, recall.high, color=PALE)
        axes.annotate(f"{point.strength:g}", place, (4, 4), textcoords="offset points")
    axes.plot([f.value for _, f in marks], [p.recall.value for p, _ in marks], "o-", color=ACCENT)
