"""How a command that makes a report ends."""

from pathlib import Path

from typer import Exit, echo

from muse_jobs.cli.options import CHECK_FAILED
from muse_jobs.io.report_page import Report, printable


def publish(report: Report, page: Path, *, as_json: bool) -> None:
    """Saves the report, prints it, and exits with 3 if one of its checks failed."""
    report.save(page)
    echo(f"{report.json}\n".encode() if as_json else report.summary, nl=False)
    for warning in report.warnings:
        echo(f"warning: {printable(warning)}", err=True)
    echo(f"{page}: the whole report, with {page.with_suffix('.json').name} beside it", err=as_json)
    for verdict in report.verdicts:
        echo(verdict, err=as_json)
    if not report.passed:
        raise Exit(CHECK_FAILED)
