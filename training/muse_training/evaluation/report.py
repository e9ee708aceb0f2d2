"""The results as an HTML page, as JSON, and as a short table in the terminal."""

from functools import partial
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from muse_jobs.io.report_page import as_svg, write_page
from muse_training.evaluation.metrics import METRICS, RESAMPLES
from muse_training.evaluation.plots import overview
from muse_training.evaluation.results import Results

_BRIEF = ("recall@10", "recall@100", "ndcg@100")


def write_report(results: Results, page: Path) -> None:
    drawn = {
        kind: as_svg(partial(overview, results, group)) for kind, group in results.kinds.items()
    }
    write_page(
        page,
        "muse_training/evaluation/report.html",
        results,
        metrics=METRICS,
        resamples=RESAMPLES,
        plots=drawn,
    )


def print_summary(results: Results) -> None:
    console = Console(markup=False, highlight=False)
    for kind, group in results.kinds.items():
        if kind == "applications":
            continue
        title = f"{kind}: {group.pairs:,} pairs of {group.seekers:,} seekers"
        columns = (Column(name, justify="right") for name in (*_BRIEF, "ms"))
        table = Table("system", *columns, title=title, title_justify="left", box=box.SIMPLE_HEAD)
        for name, system in results.systems.items():
            if system.role != "facets":
                values = (f"{group.systems[name].metrics[metric].value:.3f}" for metric in _BRIEF)
                label = f"{name} (default)" if name == results.reference else name
                table.add_row(label, *values, f"{system.cpu_ms_a_query:.2f}")
        console.print(table)
