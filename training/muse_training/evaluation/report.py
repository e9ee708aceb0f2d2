"""The results as an HTML page, as JSON, and as a short table in the terminal."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from rich import box
from rich.console import Console
from rich.table import Column, Table

from muse_jobs.files import written_aside
from muse_training.evaluation import plots
from muse_training.evaluation.metrics import METRICS, RESAMPLES
from muse_training.evaluation.results import Results

_BRIEF = ("recall@10", "recall@100", "ndcg@100")


def page_path(out: Path) -> Path:
    """`--out` names a folder, or the page itself."""
    return out if out.suffix.lower() == ".html" else out / "report.html"


def write_report(results: Results, page: Path) -> None:
    templates = Environment(
        loader=PackageLoader("muse_training.evaluation", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template("report.html").render(
        results=results,
        metrics=METRICS,
        resamples=RESAMPLES,
        plots={kind: plots.overview(results, group) for kind, group in results.kinds.items()},
    )
    for path, text in (
        (page, html),
        (page.with_suffix(".json"), results.model_dump_json(indent=1)),
    ):
        with written_aside(path) as draft:
            draft.write_text(text, encoding="utf-8")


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
