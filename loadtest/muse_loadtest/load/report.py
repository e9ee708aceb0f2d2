"""A load test as a page, with its JSON beside it."""

from functools import partial

from muse_jobs.io.report_page import Report, as_svg, render_page, render_summary
from muse_loadtest.load import plots
from muse_loadtest.load.comparison import compare
from muse_loadtest.load.progress import shown
from muse_loadtest.load.results import Results


def build_report(results: Results, before: Results | None = None, *, gated: bool = False) -> Report:
    """Only a `gated` run can fail."""
    has_reads = any(step.reads.sent for step in results.steps)
    drawings = partial(plots.over_time, results), partial(plots.by_rate, results, before)
    changes = compare(results, before) if before else []
    html = render_page(
        "muse_loadtest/load/report.html",
        results,
        plots=[as_svg(each) for each in drawings if has_reads],
        before=before,
        changes=changes,
        shown=shown,
    )
    lines = ["{}: {} then, {} now {}".format(each.name, *each.cells).rstrip() for each in changes]
    if len(results.steps) > 1:
        lines.insert(0, f"The highest rate that held the target: {shown(results.highest_rate)}")
    return Report(
        html=html,
        json=results.model_dump_json(indent=1),
        summary=render_summary(*lines),
        warnings=results.warnings,
        passed=results.passed or not gated,
    )
