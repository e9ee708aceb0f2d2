"""The results as an HTML page, as JSON, and as a short table in the terminal."""

from collections.abc import Iterator
from functools import partial

import polars as pl
from rich.table import Table

from muse_jobs.io.report_page import Report, as_svg, render_page, render_summary, summary_table
from muse_training.evaluation.metrics import METRICS, RESAMPLES
from muse_training.evaluation.plots import overview
from muse_training.evaluation.results import KIND, Results

_BRIEF = ("recall@10", "recall@100", "ndcg@100")


def build_report(results: Results) -> Report:
    plots = {
        kind: as_svg(partial(overview, results, group)) for kind, group in results.kinds.items()
    }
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
