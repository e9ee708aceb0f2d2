"""A load test as a page, with its JSON beside it."""

from functools import partial
from pathlib import Path

from muse_jobs.io.report_page import as_svg, write_page
from muse_loadtest.load import plots
from muse_loadtest.load.comparison import compare
from muse_loadtest.load.progress import shown
from muse_loadtest.load.results import Results


def write_report(results: Results, page: Path, before: Results | None = None) -> None:
    has_reads = any(step.reads.sent for step in results.steps)
    drawings = partial(plots.over_time, results), partial(plots.by_rate, results, before)
    write_page(
        page,
        "muse_loadtest/load/report.html",
        results,
        plots=[as_svg(each) for each in drawings if has_reads],
        before=before,
        changes=compare(results, before) if before else [],
        shown=shown,
    )
