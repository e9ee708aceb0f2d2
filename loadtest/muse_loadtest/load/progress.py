"""A load test in the terminal: a live bar on standard error, and a line for each step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, TextColumn
from rich.table import Column

from muse_jobs.cli.progress import display
from muse_loadtest.load.results import Figures, Stretch


def shown(number: float | None) -> str:
    return "none" if number is None else f"{number:,.{0 if number >= 100 else 1}f}"


def line_of(stretch: Stretch) -> str:
    kinds = {"reads": stretch.reads, "writes": stretch.writes}
    parts = (f"{each.sent:,} {name}, {_summary(each)}" for name, each in kinds.items() if each.sent)
    verdict = "holds" if stretch.holds else "misses"
    return f"{shown(stretch.rate)}/s {verdict}: {'; '.join(parts) or 'no calls'}"


@contextmanager
def live_bar(title: str, seconds: float) -> Iterator[Callable[[Stretch], None]]:
    """Yields a function that shows a second as it ends. A pipe gets nothing."""
    rest_of_the_line = Column(no_wrap=True, ratio=1)
    with display(
        BarColumn(12),
        TextColumn("{task.description}", table_column=rest_of_the_line),
        expand=True,
        auto_refresh=False,  # Drawing takes CPU from the test.
    ) as bar:
        task = bar.add_task(title, total=seconds)
        yield lambda second: bar.update(
            task, advance=second.seconds, description=line_of(second), refresh=True
        )


def _summary(figures: Figures) -> str:
    times = [(name, figures.latency_ms[name]) for name in ("p50", "p99")]
    failures = {"partial": figures.partial} | figures.codes
    return ", ".join(
        [f"{name} {shown(ms)} ms" for name, ms in times if ms is not None]
        + [f"{count:,} {name}" for name, count in failures.items() if count]
    )
