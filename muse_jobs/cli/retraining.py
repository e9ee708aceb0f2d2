"""What `muse retrain` tells the process that trains. It imports no training library itself."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from muse_jobs.cli.options import DATE_FORMATS

TOO_LITTLE_DATA, ALREADY_RUNNING = 4, 5
"""Exit codes. A gate that fails has `CHECK_FAILED`."""
MODEL_FOLDER = "model"
"""In a release's folder."""
_LIMIT = "OUTCOME=LIMIT"


@dataclass(frozen=True)
class Learning:
    min_pairs: Annotated[
        int, Option(min=1, help="The fewest new clicks and applications that are worth a release.")
    ] = 500
    full: Annotated[
        bool,
        Option(
            "--full",
            help="Train from the start. Default: only for a first-day model, one in format 1, or "
            "once the pairs have doubled.",
        ),
    ] = False
    trust: Annotated[
        list[datetime] | None,
        Option(
            formats=DATE_FORMATS,
            metavar="DATE",
            help="Learn from this day though it looks bad. Repeatable.",
        ),
    ] = None
    device: Annotated[Literal["cpu", "cuda"], Option(help="Where to train.")] = "cpu"


@dataclass(frozen=True)
class Gates:
    max_drop: Annotated[
        float | None,
        Option(
            min=0,
            help="How far the new model may be below the serving one. Default: an update may be "
            "within chance, up to a tenth, and a model trained from the start must be ahead.",
        ),
    ] = None
    gate_metric: Annotated[
        str,
        Option(
            help="The metric that is compared, unless most new pairs came from lists that were "
            "shown. Recall then flatters the serving model, so the AUC within those lists is used."
        ),
    ] = "recall@10"
    max_gap: Annotated[
        list[str] | None,
        Option(metavar=_LIMIT, help="A fairness gate, as in `muse audit`. Repeatable."),
    ] = None
    max_widening: Annotated[
        list[str] | None, Option(metavar=_LIMIT, help="Another, as in `muse audit`. Repeatable.")
    ] = None
    attribute: Annotated[str, Option(help="The groups that those two compare.")] = "gender"


@dataclass(frozen=True)
class Job:
    serving: Path
    dump: Path
    """The job may rewrite it, and puts its own scratch files there. Its parent is the run's scratch
    folder, which the job removes if it is interrupted."""
    release: Path
    """An empty folder, for the model that passes and the files that go beside it."""
    quarantine: Path
    """The file in which the screening of events keeps its findings between runs."""
    learning: Learning
    gates: Gates

    @property
    def dump_is_whole(self) -> Path:
        """A file that the job waits for."""
        return self.dump / "whole"
