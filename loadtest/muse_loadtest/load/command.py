"""`muse loadtest`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from muse_jobs.cli.option_groups import with_option_groups
from muse_jobs.cli.options import TOKEN_VARIABLE, Credentials, JsonOption, SettingsFile
from muse_loadtest.load.options import Mix, Pace, Sending, Target


@with_option_groups
def loadtest(
    server: Annotated[
        str,
        Argument(
            metavar="HOST:PORT",
            help=f"A gateway, or its URL for JSON over HTTP. A token goes in {TOKEN_VARIABLE}.",
        ),
    ],
    *,
    seekers: Annotated[Path, Option(help="A table of the seekers who ask.")],
    out: Annotated[Path, Option(help="A folder for report.html and report.json, or a .html name.")],
    p99_ms: Annotated[
        float | None,
        Option(min=0.001, help="The target's latency, 100 if unset. If set, a miss exits with 3."),
    ] = None,
    max_failures: Annotated[
        float | None,
        Option(min=0, max=1, help="Its share of failed calls, 0.001 if unset. Exits likewise."),
    ] = None,
    against: Annotated[Path | None, Option(help="An earlier report to compare with.")] = None,
    settings: SettingsFile = None,
    as_json: JsonOption = False,
    pace: Pace,
    mix: Mix,
    sending: Sending,
    credentials: Credentials,
) -> None:
    """Send a gateway calls at a fixed rate, in steps, or in search of the most that it holds."""
    from muse_jobs.cli.reports import publish
    from muse_jobs.io.files import scratch_beside
    from muse_jobs.io.report_page import page_path
    from muse_loadtest.load.gateway import Gateway
    from muse_loadtest.load.progress import line_of
    from muse_loadtest.load.report import build_report
    from muse_loadtest.load.results import Results
    from muse_loadtest.load.run import run_test

    limits = {"p99_ms": p99_ms, "max_failures": max_failures}
    given = {name: value for name, value in limits.items() if value is not None}
    target, gateway = Target(**given), Gateway(server, credentials.transport, credentials.token)
    before, page = Results.read(against) if against else None, page_path(out)
    with scratch_beside(page):  # A place that cannot be written to fails before the run.
        pass
    results = run_test(
        gateway, seekers, pace, mix, sending, target, lambda step: echo(line_of(step), err=as_json)
    )
    report = build_report(results, before, gated=bool(given or pace.find_max))
    publish(report, page, as_json=as_json)
