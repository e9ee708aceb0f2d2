"""Self-contained HTML reports, with their numbers as JSON beside them."""

import io
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, PrefixLoader, StrictUndefined
from matplotlib.figure import Figure
from pydantic import BaseModel
from typer import echo

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.files import written_aside

ACCENT, PALE, GREY, GRID = "#0b5cad", "#7fb0de", "#8a8f98", "#eceef1"
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "svg.fonttype": "none",
    "svg.hashsalt": "muse",
    "text.parse_math": False,  # Users' text may hold dollar signs.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
}


def page_path(out: Path) -> Path:
    """`--out` names a folder, or the page itself."""
    page = out if out.suffix.lower() == ".html" else out / "report.html"
    if page.is_dir() or page.parent.is_file():
        raise InvalidInputError(f"{out}: --out must be a folder or the name of a .html file")
    return page


def as_svg(draw: Callable[[Figure], None]) -> str:
    with matplotlib.rc_context(_STYLE):
        figure, drawing = Figure((10.5, 3.7), layout="constrained"), io.StringIO()
        draw(figure)
        figure.savefig(
            drawing, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Type", "Format"))
        )
    svg = drawing.getvalue()
    return svg[svg.index("<svg") :]


def write_page(page: Path, template: str, results: BaseModel, **context: object) -> None:
    """`template` is a path that starts with a package's name."""
    packages = "muse_jobs", template.partition("/")[0]
    templates = Environment(
        loader=PrefixLoader({name: PackageLoader(name, ".") for name in packages}),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template(template).render(results=results, **context)
    numbers = results.model_dump_json(indent=1)
    for path, text in ((page, html), (page.with_suffix(".json"), numbers)):
        with written_aside(path) as draft:
            draft.write_text(text, encoding="utf-8")


def announce(
    page: Path, print_summary: Callable[[], None], warnings: Iterable[str], *, as_json: bool
) -> None:
    """What a command prints once it has written a report."""
    numbers = page.with_suffix(".json")
    if as_json:
        echo(numbers.read_bytes())
    else:
        print_summary()
    for warning in warnings:
        echo(f"warning: {warning}", err=True)
    echo(f"{page}: the whole report, with {numbers.name} beside it", err=as_json)
