"""The audit as an HTML page, as JSON, and in the terminal."""

import warnings
from functools import partial
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from muse_jobs.io.report_page import as_svg, write_page
from muse_training.fairness.audit.estimates import FEWEST_IN_A_GROUP, PROPENSITIES
from muse_training.fairness.audit.findings import interval
from muse_training.fairness.audit.gaps import Comparison, Source
from muse_training.fairness.audit.outcomes import OUTCOMES
from muse_training.fairness.audit.plots import forest
from muse_training.fairness.audit.results import Results

_BRIEF = (Source.RECOMMENDATIONS, Source.HIRES, Source.APPLICATIONS)


def write_report(results: Results, page: Path) -> None:
    with warnings.catch_warnings():
        # The browser draws the plot's text, with fonts that Matplotlib may lack.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        plot = as_svg(partial(forest, results))
    write_page(
        page,
        "muse_training/fairness/audit/report.html",
        results,
        plot=plot,
        outcomes=OUTCOMES,
        interval=interval,
        fewest=FEWEST_IN_A_GROUP,
        propensities=PROPENSITIES,
    )


def print_summary(results: Results) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    title = "Controlled gaps, {} less {}".format(*map(printable, results.groups))
    table = Table(
        "outcome",
        *(Column(source.value, justify="right") for source in _BRIEF),
        title=title,
        title_justify="left",
        caption="± gives the 95% interval; * is significant after Holm's correction",
        box=box.SIMPLE_HEAD,
    )
    for outcome in results.findings:
        shown = (each for each in results.of(outcome) if each.source in _BRIEF)
        table.add_row(outcome, *map(_cell, shown))
    console.print(table)
    for finding in results.recall_findings:
        console.print(printable(finding), soft_wrap=True)


def printable(text: str) -> str:
    """A group's name comes from the data, and must not drive the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _cell(comparison: Comparison) -> str:
    gap, decimals = comparison.controlled, OUTCOMES[comparison.outcome].decimals
    if gap is None:
        return comparison.status.value
    mark = "*" if gap.detected else ""
    return f"{mark}{gap.value:+.{decimals}f} ± {gap.high - gap.value:.{decimals}f}"
