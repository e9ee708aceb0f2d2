"""`muse audit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from muse_jobs.cli.options import JsonOption, RankerOption, SettingsFile
from muse_training.cli.options import DatasetFolder, ReportPath

Audited = Annotated[
    Path,
    Argument(
        metavar="MODEL",
        help="A folder written by `muse train`, or any system's recommendations as a table "
        "of seeker_id, ad_id and rank.",
    ),
]
_LIMIT = "OUTCOME=LIMIT"


def audit(
    model: Audited,
    dataset: DatasetFolder,
    out: ReportPath,
    attribute: Annotated[
        str, Option(help="A column of the seekers with two values, or COLUMN=VALUE.")
    ] = "gender",
    outcome: Annotated[
        list[str] | None, Option(help="Only this one; see docs/fairness.md. Repeatable.")
    ] = None,
    top: Annotated[int, Option(min=1, max=1_000, help="Average each seeker's first ads.")] = 1,
    ranker: RankerOption = None,
    settings: SettingsFile = None,
    max_gap: Annotated[
        list[str] | None,
        Option(
            metavar=_LIMIT,
            help="Exit with 3 unless the controlled gap in recommendations is shown to be within "
            "this. Repeatable.",
        ),
    ] = None,
    max_widening: Annotated[
        list[str] | None,
        Option(metavar=_LIMIT, help="The same, for how far it exceeds the gap in hires."),
    ] = None,
    max_seekers: Annotated[int, Option(min=1, help="Sample this many.")] = 50_000,
    as_json: JsonOption = False,
) -> None:
    """Measure gender gaps, or another attribute's, in recommendations and in the market."""
    from muse_jobs.cli.reports import publish
    from muse_jobs.io.report_page import page_path
    from muse_training import api
    from muse_training.fairness.audit.gate import parse_limits

    page = page_path(out)
    report = api.audit(
        model,
        dataset,
        attribute=attribute,
        outcomes=outcome,
        top=top,
        ranker=ranker,
        max_gap=parse_limits("gap", max_gap or ()),
        max_widening=parse_limits("widening", max_widening or ()),
        max_seekers=max_seekers,
    )
    publish(report, page, as_json=as_json)
