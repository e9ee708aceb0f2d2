"""`muse import`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from muse_jobs.cli.options import JsonOption, SettingsFile
from muse_jobs.errors import InvalidInputError


class FormatName(StrEnum):
    FRANCE_TRAVAIL = "france-travail"
    JOB_POSTING = "job-posting"


def import_(
    source: Annotated[
        FormatName, Argument(metavar="FORMAT", help="france-travail or job-posting.")
    ],
    files: Annotated[
        list[Path], Argument(metavar="FILES...", help="JSON, JSON Lines or HTML, gzipped or not.")
    ],
    out: Annotated[Path, Option(help="The .parquet or .csv file to write.")],
    places: Annotated[
        Path | None, Option(help="A table of towns, to fill in coordinates and regions.")
    ] = None,
    settings: SettingsFile = None,
    currency: Annotated[
        str | None, Option(help="Keep wages in this one, such as EUR. Default: the commonest.")
    ] = None,
    full_time_hours: Annotated[
        float | None,
        Option(min=1, max=84, help="A week. Default: 35 for france-travail, 40 for job-posting."),
    ] = None,
    wage_range: Annotated[
        tuple[float, float] | None,
        Option(metavar="LEAST MOST", help="The hourly wages to believe. Default: 3 120 in euros."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Make an ads table from France Travail's offers or schema.org postings."""
    from muse_jobs.io.writers import require_writable
    from muse_training.datasets.importers import france_travail, job_posting
    from muse_training.datasets.importers.run import import_ads

    require_writable(out, places, *files)
    if currency is not None and not re.fullmatch("[A-Za-z]{3}", currency):
        raise InvalidInputError(f"--currency must be three letters, such as EUR, not {currency!r}")
    if wage_range and not 0 < wage_range[0] < wage_range[1]:
        raise InvalidInputError("--wage-range must be two wages above zero, the lower first")
    report = import_ads(
        france_travail if source is FormatName.FRANCE_TRAVAIL else job_posting,
        files,
        out,
        places,
        currency=currency and currency.upper(),
        full_time_hours=full_time_hours,
        wage_range=wage_range,
    )
    if as_json:
        echo(report.model_dump_json(indent=2))
        return
    wages = f", with hourly wages in {report.currency}" if report.currency else ""
    echo(f"{out}: {report.ads:,} ads of {report.records:,} records{wages}\n")
    echo("\n".join(report.lines()))
