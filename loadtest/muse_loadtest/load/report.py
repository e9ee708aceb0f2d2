"""A load test as a page, with its JSON beside it."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from muse_jobs.io.report_page import Report, as_svg, render_page, render_summary
from muse_loadtest.load import plots
from muse_loadtest.load.progress import shown
from muse_loadtest.load.results import Results, StepResult


class Change(NamedTuple):
    name: str
    before: float | None
    now: float | None

    @property
    def cells(self) -> tuple[str, str, str]:
        ratio = f"{self.now / self.before - 1:+.0%}" if self.before and self.now is not None else ""
        return shown(self.before), shown(self.now), ratio


def build_report(results: Results, before: Results | None = None, *, gated: bool = False) -> Report:
    """Only a `gated` run can fail."""
    has_reads = any(step.reads.sent for step in results.steps)
    drawings = partial(plots.over_time, results), partial(plots.by_rate, results, before)
    changes = _compare(results, before) if before else []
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


def _compare(now: Results, before: Results) -> list[Change]:
    """Reads compare only at a rate that both runs tried, and a second visit with a second visit."""
    changes = [Change("Highest rate held", before.highest_rate, now.highest_rate)]
    earlier = dict(_named(before))
    for at, step in _named(now):
        if old := earlier.get(at):
            changes += [
                Change(f"{name} {at}", then, value)
                for (name, then), (_, value) in zip(_measures(old), _measures(step), strict=True)
            ]
    return changes


def _named(results: Results) -> Iterator[tuple[str, StepResult]]:
    visits = Counter[str]()
    for step in results.steps:
        visits[at := f"at {shown(step.rate)}/s"] += 1
        yield at if visits[at] == 1 else f"{at}, visit {visits[at]}", step


def _measures(step: StepResult) -> list[tuple[str, float | None]]:
    reads = step.reads
    return [
        ("p50 in ms", reads.latency_ms["p50"]),
        ("p99 in ms", reads.latency_ms["p99"]),
        ("In time a second", reads.in_time / step.seconds),
        ("Percent failed or partial", 100 * reads.failures / max(reads.sent, 1)),
    ]
