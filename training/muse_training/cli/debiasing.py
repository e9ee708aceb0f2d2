"""`muse neutrality`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from muse_jobs.cli.options import JsonOption, SettingsFile
from muse_jobs.errors import InvalidInputError
from muse_training.cli.options import DatasetFolder, ReportPath

_STRENGTHS = (0.0, 1.0, 3.0, 10.0)
_OUTCOMES = ("wage", "segregation")


def neutrality(
    dataset: DatasetFolder,
    out: ReportPath,
    strength: Annotated[
        list[float] | None,
        Option(help="Train a model beside the report. Repeatable. Default: 0, 1, 3 and 10."),
    ] = None,
    model: Annotated[
        list[Path] | None, Option(help="A model that is trained already. Repeatable.")
    ] = None,
    settings: SettingsFile = None,
    attribute: Annotated[str, Option(help="What to probe for, as in `muse audit`.")] = "gender",
    outcome: Annotated[
        list[str] | None, Option(help="A gap to plot. Repeatable. Default: wage and segregation.")
    ] = None,
    max_seekers: Annotated[int, Option(min=1, help="Probe this many.")] = 20_000,
    as_json: JsonOption = False,
) -> None:
    """Plot recall against leakage and gaps, over several strengths of the adversary."""
    from muse_jobs.cli.processes import run_muse
    from muse_jobs.cli.reports import publish
    from muse_jobs.io.files import require_vacant
    from muse_jobs.io.report_page import page_path
    from muse_jobs.io.tables.settings import TableSettings
    from muse_jobs.model.folder import Model
    from muse_jobs.model.reading import read_dataset_for, reading_for
    from muse_training.fairness.audit.attribute import read_attribute
    from muse_training.fairness.audit.outcomes import require_outcomes
    from muse_training.fairness.debiasing.curve import measure_curve
    from muse_training.fairness.debiasing.report import build_report
    from muse_training.settings import load_settings

    page, models, outcomes = page_path(out), [*map(Model.open, model or ())], outcome or _OUTCOMES
    with reading_for(*models, also_read=[attribute.partition("=")[0]]):
        tables = read_dataset_for(dataset, *models)
        groups = read_attribute(dataset, tables.seekers, attribute)
    strengths = sorted(strength or (() if model else _STRENGTHS), reverse=True)
    folders = {page.with_name(f"adversary-{each:g}"): each for each in strengths}
    require_outcomes(outcomes)
    remembered = (file.settings for each in models for file in each.card.tables.values())
    if folders and not settings and any(each != TableSettings() for each in remembered):
        raise InvalidInputError(
            "--model was trained with table settings; give them in --settings for --strength too"
        )
    for folder, each in folders.items():  # Every refusal comes before hours of training.
        require_vacant(folder)
        split = load_settings(settings, adversary=each).split
        if not (split.test_share or split.test_from):
            raise InvalidInputError("the curve needs test pairs; set split.test_share above 0")
    for folder, each in folders.items():
        given = ("--settings", settings) if settings else ()
        run_muse("train", dataset, "--adversary", each, *given, "--out", folder, err=as_json)
        models.append(Model.open(folder))
    curve = measure_curve(models, tables, groups, outcomes, max_seekers)
    publish(build_report(curve), page, as_json=as_json)
