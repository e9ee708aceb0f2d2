"""`muse check-gpu` and `muse half-precision`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, echo

from muse_jobs.cli.options import (
    CHECK_FAILED,
    BatchOption,
    CallsOption,
    ModelFolder,
    SettingsFile,
    ToleranceOption,
)
from muse_training.cli.options import DatasetFolder, NewFolder


class Part(StrEnum):
    NETWORKS = "networks"
    SCAN = "scan"
    TRAINING = "training"


def check_gpu(
    model: ModelFolder,
    dataset: DatasetFolder,
    only: Annotated[list[Part] | None, Option(help="Check this part alone. Repeatable.")] = None,
    ads: Annotated[
        Path | None,
        Option(help="The ads of the batch job, which is the part `scan`. Default: the dataset's."),
    ] = None,
    settings: SettingsFile = None,
    epochs: Annotated[int, Option(min=1, help="For MUSE.0 and for each reranker.")] = 3,
    tolerance: ToleranceOption = None,
    batch: BatchOption = None,
    calls: CallsOption = 20,
) -> None:
    """Compare this machine's GPU with its CPU, and time both. Exit with 3 if they disagree."""
    import torch

    from muse_jobs.cli.processes import usable_cores
    from muse_jobs.io.tables.reading import read_table
    from muse_jobs.model.folder import Model
    from muse_jobs.model.reading import read_dataset_for, reading_for
    from muse_jobs.model.runtimes.comparison import Trial
    from muse_jobs.schema.columns import ADS
    from muse_training.cluster.devices import require_gpu
    from muse_training.gpu.check import Checks
    from muse_training.train.local import MOST_THREADS

    device, opened = require_gpu(), Model.open(model)
    with reading_for(opened):
        tables = read_dataset_for(dataset, opened)
        scanned = read_table(ads, ADS) if ads else tables.ads
    echo(f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}")
    torch.set_flush_denormal(True)
    torch.set_num_threads(min(usable_cores(), MOST_THREADS))
    checks = Checks(opened, device, echo)
    parts = {
        Part.NETWORKS: lambda: checks.networks(Trial(calls, batch, tolerance)),
        Part.SCAN: lambda: checks.scan(tables.seekers, scanned),
        Part.TRAINING: lambda: checks.training(tables, epochs),
    }
    failed = [part for part, passes in parts.items() if part in (only or parts) and not passes()]
    echo(f"\ndiffers from the CPU: {', '.join(failed)}" if failed else "\nagrees with the CPU")
    raise Exit(CHECK_FAILED if failed else 0)


def half_precision(model: ModelFolder, out: NewFolder) -> None:
    """Copy a model, with rerankers that multiply in float16 on a GPU."""
    from muse_jobs.model.folder import Model
    from muse_training.gpu.half import write_half_model

    original = Model.open(model)
    half = write_half_model(original, out)
    echo(f"{out}: model {half.card.id}, which is {original.card.id} in half precision")
