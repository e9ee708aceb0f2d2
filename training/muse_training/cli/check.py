"""`muse check`."""

from typer import Exit, echo

from muse_jobs.cli.options import JsonOption, SettingsFile
from muse_jobs.errors import InvalidInputError
from muse_training.cli.options import DatasetFolder


def check(
    dataset: DatasetFolder, settings: SettingsFile = None, as_json: JsonOption = False
) -> None:
    """List a dataset's errors, likely mistakes and gaps. Exit with 2 if it has errors."""
    from muse_jobs.cli.progress import progress_bar
    from muse_training.datasets.validation.results import lines_of
    from muse_training.datasets.validation.run import check_dataset
    from muse_training.settings import load_settings

    with progress_bar("Checking"):
        results = check_dataset(dataset, load_settings(settings).data)
    if as_json:
        echo(results.model_dump_json(indent=1, ensure_ascii=True))
    else:
        echo("\n".join(lines_of(results)))
    raise Exit(InvalidInputError.exit_code if results.errors else 0)
