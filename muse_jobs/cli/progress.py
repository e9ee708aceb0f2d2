"""Progress on standard error: a live bar in a terminal, and nothing in a pipe."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.progress import Progress, ProgressColumn


def display(*columns: "ProgressColumn | str", **options: Any) -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        # Rich's own test takes a pipe for a terminal if FORCE_COLOR is set, as it often is in CI.
        disable=not sys.stderr.isatty(),
        # Lines go above the bar, on its stream, only if they were bound for the terminal anyway.
        redirect_stdout=sys.stdout.isatty(),
        **options,
    )


@contextmanager
def progress_bar(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar. With no `total`, the bar only shows life."""
    from rich.markup import escape
    from rich.progress import Progress, TimeElapsedColumn

    with display(*Progress.get_default_columns(), TimeElapsedColumn()) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda steps: bar.advance(task, steps)
