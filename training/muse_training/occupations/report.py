"""A matcher's accuracy by language, as an HTML page, as JSON and in the terminal."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from pydantic import BaseModel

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
from muse_training.occupations.evaluation import DEPTH, Outcome
from muse_training.settings import TitleSettings

_HEADINGS = ("titles", "top 1", "top 5", "MRR", "coverage", "precision", "expected")


class Cut(BaseModel):
    """The titles whose best candidate has at least this confidence."""

    threshold: float
    coverage: float
    precision: float | None
    mean_confidence: float | None


class Scores(BaseModel):
    titles: int
    top_1: float
    top_5: float
    mrr: float
    at_threshold: Cut
    curve: list[Cut]

    @property
    def cells(self) -> list[str]:
        cut = self.at_threshold
        shares = self.top_1, self.top_5, self.mrr, cut.coverage, cut.precision, cut.mean_confidence
        return [f"{self.titles:,}", *("" if share is None else f"{share:.3f}" for share in shares)]


class Results(BaseModel):
    taxonomy: str
    source: str
    settings: TitleSettings
    warnings: list[str]
    overall: Scores
    languages: dict[str, Scores]

    @property
    def rows(self) -> list[tuple[str, Scores]]:
        return [*self.languages.items(), *[("all", self.overall)] * (len(self.languages) > 1)]


def summarise(outcome: Outcome, settings: TitleSettings, taxonomy: Path) -> Results:
    by_language = outcome.rows.sort("language").partition_by("language", as_dict=True)
    return Results(
        taxonomy=str(taxonomy),
        source=outcome.source,
        settings=settings,
        warnings=list(outcome.warnings),
        overall=scores_of(outcome.rows, settings.threshold),
        languages={
            name: scores_of(rows, settings.threshold) for (name,), rows in by_language.items()
        },
    )


def scores_of(rows: pl.DataFrame, threshold: float) -> Scores:
    ranks = rows["rank"].cast(pl.Float64).fill_null(np.inf).to_numpy()
    confidence = rows["confidence"].to_numpy()

    def cut(least: float) -> Cut:
        kept = confidence >= least
        return Cut(
            threshold=least,
            coverage=kept.mean(),
            precision=(ranks[kept] == 1).mean() if kept.any() else None,
            mean_confidence=confidence[kept].mean() if kept.any() else None,
        )

    return Scores(
        titles=len(rows),
        top_1=(ranks == 1).mean(),
        top_5=(ranks <= 5).mean(),
        mrr=(1 / ranks).mean(),
        at_threshold=cut(threshold),
        curve=[cut(step / 20) for step in range(20)],
    )


def build_report(results: Results) -> Report:
    table = summary_table("language", *_HEADINGS)
    for name, scores in results.rows:
        table.add_row(name, *scores.cells)
    template, plot = "muse_training/occupations/report.html", as_svg(partial(_draw, results))
    return Report(
        html=render_page(template, results, plot=plot, headings=_HEADINGS, depth=DEPTH),
        json=results.model_dump_json(indent=1),
        summary=render_summary(table),
        warnings=results.warnings,
    )


def _draw(results: Results, figure: Figure) -> None:
    bars, curves = figure.subplots(1, 2, width_ratios=(3, 2))
    names, scores = [name[-16:] for name in results.languages], results.languages.values()
    places = range(len(names))
    bars.bar(places, [each.top_5 for each in scores], color=PALE, label="top 5", tick_label=names)
    bars.bar(places, [each.top_1 for each in scores], color=ACCENT, label="top 1")
    bars.set(xlabel="Language", ylabel="Share of titles", ylim=(0, 1.08))
    bars.legend(frameon=False, ncols=2, loc="upper right")
    lines = [(each, GREY, 0.7) for each in scores] + [(results.overall, ACCENT, 2.4)]
    for each, colour, width in lines:
        points = [(cut.coverage, cut.precision) for cut in each.curve if cut.precision is not None]
        curves.plot(*zip(*points, strict=True), color=colour, linewidth=width)
    if (chosen := results.overall.at_threshold).precision is not None:
        label = f"threshold {chosen.threshold:g}"
        curves.plot(chosen.coverage, chosen.precision, "o", color=ACCENT, label=label)
        curves.legend(frameon=False, loc="lower left")
    curves.set(xlabel="Coverage", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.02))
    curves.grid(color=GRID)
