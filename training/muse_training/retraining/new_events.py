"""Sorting a dump's pairs: those that the serving model knows, the bad, and the new."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from muse_jobs.cli.options import CHECK_FAILED
from muse_jobs.cli.progress import progress_bar
from muse_jobs.cli.retraining import TOO_LITTLE_DATA, Job
from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.io.tables.events import interests
from muse_jobs.model.folder import Model
from muse_jobs.numeric.arrays import Array
from muse_training.datasets.splits import PAIR, pair_hashes, sample_seekers
from muse_training.datasets.trained_pairs import (
    UnknownPairsError,
    keep_trained_pairs,
    read_trained_pairs,
)
from muse_training.retraining.quarantine import Quarantine
from muse_training.retraining.screening import screen

_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 0.2, 50, 1_500
"""Of the seekers who have new pairs."""


class NoReleaseError(Exception):
    """The run ends as it should, with nothing changed."""

    def __init__(self, exit_code: int, reason: str) -> None:
        super().__init__(reason)
        self.exit_code = exit_code


@dataclass(frozen=True)
class NewEvents:
    dataset: Dataset
    """Less every bad event."""
    held_out: pl.DataFrame
    """The new pairs of some seekers. The next run learns from them."""


def with_known_pairs(serving: Model, dataset: Dataset, scratch: Path) -> Model:
    """A model on a server may have no file of its pairs. Its last day then says which it saw."""
    try:
        read_trained_pairs(serving)
        return serving
    except UnknownPairsError:
        (link := scratch / "serving").symlink_to(serving.folder)
    pairs, last_day = interests(dataset.interactions), serving.card.last_day
    seen = pairs.filter(pl.col("date") <= last_day) if last_day else pairs.clear()
    keep_trained_pairs(linked := Model(link, serving.card), pair_hashes(seen))
    return linked


def compared_pairs_file(model: Model) -> Path:
    """The hashes of the pairs on which a retrained model passed. It has not learned from them."""
    return model.folder.resolve().with_name(f"compared-pairs-{model.card.id}.npy")


def sort_events(
    dataset: Dataset, serving: Model, job: Job, log: Callable[[str], None]
) -> NewEvents:
    known, trusted_days = read_trained_pairs(serving), [d.date() for d in job.learning.trust or ()]
    if (compared := compared_pairs_file(serving)).exists():
        known = np.concatenate([known, np.load(compared)])
    quarantine = Quarantine.read(job.quarantine).only_of(dataset.interactions, trusted_days)
    dataset, trusted, new = _sorted(dataset, quarantine, known)
    log(f"{len(new):,} new pairs since model {serving.card.id}")
    _require_enough(len(new), job.learning.min_pairs, "pairs")

    unsure = new.filter(~pl.col("date").is_in(trusted_days))
    if len(unsure):
        with progress_bar("Screening the new events"):
            findings = screen(unsure, trusted, dataset, serving, quarantine.periods)
        for note in findings.notes:
            log(f"Left out for good, unless you --trust the day: {note}.")
        bad = findings.of(dataset.interactions).join(trusted, PAIR, how="anti")
        lost = findings.of(unsure)
        # Stopping gets an operator's attention. Stopping twice would let a lasting fault, such as
        # a daily bot, keep every good event from service.
        is_grave = 2 * len(lost) >= len(new) or new["date"].max() in findings.days["date"].to_list()
        stops = is_grave and not quarantine.has_stopped
        quarantine = replace(quarantine.adding(bad), periods=findings.periods, has_stopped=stops)
        if len(bad):
            dataset, _, new = _sorted(dataset, quarantine, known)
        if stops or (is_grave and not _is_enough(new, job.learning.min_pairs)):
            quarantine.write(job.quarantine)
            raise NoReleaseError(
                CHECK_FAILED,
                f"Gate failed: {len(lost):,} of the new pairs are bad. The next run goes on "
                "without them",
            )
    quarantine.write(job.quarantine)

    seekers = new.select("seeker_id").unique()
    _require_enough(len(new), job.learning.min_pairs, "pairs")
    _require_enough(len(seekers), 2 * _FEWEST_HELD_OUT, "seekers with new pairs")
    count = min(max(round(_HELD_OUT_SHARE * len(seekers)), _FEWEST_HELD_OUT), _MOST_HELD_OUT)
    held_out = new.join(sample_seekers(seekers, count, serving.card.id), "seeker_id", how="semi")
    return NewEvents(dataset, held_out)


def _sorted(
    dataset: Dataset, quarantine: Quarantine, known: Array
) -> tuple[Dataset, pl.DataFrame, pl.DataFrame]:
    """The dataset less the quarantined events, its pairs that are `known`, and its others."""
    events = dataset.interactions.filter(~quarantine.holds(dataset.interactions))
    pairs = interests(events).select(*PAIR, "date")
    is_known = np.isin(pair_hashes(pairs), known)
    return replace(dataset, interactions=events), pairs.filter(is_known), pairs.filter(~is_known)


def _is_enough(new: pl.DataFrame, fewest: int) -> bool:
    return len(new) >= fewest and new["seeker_id"].n_unique() >= 2 * _FEWEST_HELD_OUT


def _require_enough(count: int, fewest: int, what: str) -> None:
    if count < fewest:
        raise NoReleaseError(
            TOO_LITTLE_DATA, f"Too little new data: {count:,} {what}, and {fewest:,} are needed"
        )
