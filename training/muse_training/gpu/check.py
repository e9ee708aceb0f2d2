"""`muse check-gpu`: each part logs its table, and returns whether it agreed with the CPU."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl
import torch

from muse_jobs.index.encoder import Encoder
from muse_jobs.index.query import QueryFilter
from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import Runtime, comparison
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.model.signature import TITLE_ENCODER
from muse_jobs.schema.table import Table
from muse_training.datasets.training_set import prepare_training_set
from muse_training.gpu import scan_check, training_check
from muse_training.settings import Settings

_SEEKERS = 1_024


@dataclass(frozen=True)
class Checks:
    model: Model
    device: torch.device
    log: Callable[[str], None]

    def networks(self, runtime: Runtime, trial: comparison.Trial) -> bool:
        self.log(f"\nONNX networks: the median of {trial.calls} calls, copies included")
        found = list(comparison.compare(self.model, runtime, trial))
        devices = dict.fromkeys(self.model.networks, "GPU") | {TITLE_ENCODER: "CPU"}
        self.log(comparison.table_of(found, devices))
        return all(each.passed for each in found)

    def scan(self, seekers: pl.DataFrame, ads: pl.DataFrame) -> bool:
        table = Table.from_frame(seekers.head(_SEEKERS))
        self.log(f"\nThe scan: {table.size:,} seekers, {len(ads):,} ads")
        encoder = Encoder.of(self.model, EmbeddedRuntime(self.model))
        queries = encoder.queries(table, [QueryFilter()] * table.size, [None] * table.size)
        segment, radius_km = encoder.index(Table.from_frame(ads)), self.model.card.radius_km
        found = list(scan_check.check_scan(segment, queries, radius_km, self.device))
        self.log(scan_check.table_of(found))
        return all(each.passed for each in found)

    def training(self, dataset: Dataset, epochs: int) -> bool:
        settings = _with_epochs(Settings.model_validate(self.model.card.settings), epochs)
        training_set = prepare_training_set(dataset, settings)
        self.log(
            f"\nTraining: {len(training_set.pairs):,} pairs, {torch.get_num_threads()} CPU threads"
        )
        found = training_check.check_training(training_set, settings, self.device)
        self.log(training_check.table_of(found))
        return found.passed


def _with_epochs(settings: Settings, epochs: int) -> Settings:
    """Turns off early stopping, so that both devices do the same work."""
    fixed = {"epochs": epochs, "patience": epochs}
    tiers = {"first_tier": settings.first_tier, "reranker": settings.reranker}
    return settings.model_copy(
        update={name: tier.model_copy(update=fixed) for name, tier in tiers.items()}
    )
