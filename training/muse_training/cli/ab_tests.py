"""`muse experiment`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from muse_jobs.cli.options import JsonOption, SettingsFile
from muse_training.cli.options import ReportPath

experiment = Typer(help="Read the outcome of an A/B test.", no_args_is_help=True)


@experiment.command()
def report(
    definition: Annotated[
        Path, Argument(metavar="EXPERIMENT", help="The TOML file that the gateways were given.")
    ],
    events: Annotated[
        Path, Argument(metavar="EVENTS", help="events.parquet, from `muse catalogue dump`.")
    ],
    out: ReportPath,
    settings: SettingsFile = None,
    as_json: JsonOption = False,
) -> None:
    """Compare the arms' clicks and ratings. Exit with 3 if the split is not as defined."""
    from muse_jobs.ab_tests.definition import Experiment
    from muse_jobs.cli.reports import publish
    from muse_jobs.io.report_page import page_path
    from muse_training.evaluation.ab_tests.outcomes import read_events
    from muse_training.evaluation.ab_tests.report import build_report
    from muse_training.evaluation.ab_tests.results import analyse

    defined, page = Experiment.read(definition), page_path(out)
    results = analyse(defined, read_events(events, defined))
    publish(build_report(results), page, as_json=as_json)
