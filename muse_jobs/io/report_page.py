"""Self-contained HTML reports, with their numbers as JSON beside them."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any
from warnings import catch_warnings, filterwarnings

import matplotlib
import polars as pl
from jinja2 import Environment, PackageLoader, PrefixLoader, StrictUndefined
from matplotlib.figure import Figure
from pydantic import BaseModel
from rich import box
from rich.console import Console
from rich.table import Column, Table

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


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Report:
    """A notebook shows it as its page, and `print` shows its summary."""

    html: str
    json: str
    """Every number of the report."""
    summary: str
    table: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The main figures of an evaluation or an audit."""
    warnings: Sequence[str] = ()
    verdicts: Sequence[str] = ()
    """A sentence for each gate or limit that was asked for."""
    passed: bool = True

    def save(self, out: str | Path) -> Path:
        """Writes the page and its JSON to a folder or an .html file. Returns the page's path."""
        page = page_path(Path(out))
        for path, text in ((page, self.html), (page.with_suffix(".json"), self.json)):
            with written_aside(path) as draft:
                draft.write_text(text, encoding="utf-8")
        return page

    def __repr__(self) -> str:
        warned = (f"warning: {printable(warning)}" for warning in self.warnings)
        return "\n".join([self.summary, *warned, *self.verdicts])

    def _repr_html_(self) -> str:
        """The frame keeps the page's styles from changing the notebook's."""
        style = "width: 100%; height: 45rem; border: 0; background: white"
        return f'<iframe sandbox style="{style}" srcdoc="{escape(self.html)}"></iframe>'


def page_path(out: Path) -> Path:
    """`--out` names a folder, or the page itself."""
    page = out if out.suffix.lower() == ".html" else out / "report.html"
    if page.is_dir() or page.parent.is_file():
        raise InvalidInputError(f"{out}: --out must be a folder or the name of a .html file")
    return page


def as_svg(draw: Callable[[Figure], None]) -> str:
    with matplotlib.rc_context(_STYLE), catch_warnings():
        # The browser draws the plot's text, with fonts that Matplotlib may lack.
        filterwarnings("ignore", "Glyph .* missing from")
        figure, drawing = Figure((10.5, 3.7), layout="constrained"), io.StringIO()
        draw(figure)
        figure.savefig(
            drawing, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Type", "Format"))
        )
    svg = drawing.getvalue()
    return svg[svg.index("<svg") :]


def summary_table(*headers: str, left: int = 1, **options: Any) -> Table:
    """The first `left` columns hold names, and the others hold numbers."""
    numbers = (Column(header, justify="right") for header in headers[left:])
    return Table(*headers[:left], *numbers, box=box.SIMPLE_HEAD, title_justify="left", **options)


def render_summary(*parts: Table | str) -> str:
    text = io.StringIO()
    console = Console(file=text, markup=False, emoji=False, color_system=None, force_jupyter=False)
    for part in parts:
        if isinstance(part, str):
            console.print(printable(part), soft_wrap=True)
        else:
            console.print(part)
    return text.getvalue()


def printable(text: str) -> str:
    """Names come from the data, and must not drive the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def render_page(template: str, results: BaseModel, **context: object) -> str:
    """`template` is a path that starts with a package's name."""
    packages = "muse_jobs", template.partition("/")[0]
    templates = Environment(
        loader=PrefixLoader({name: PackageLoader(name, ".") for name in packages}),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template(template).render(results=results, **context)
