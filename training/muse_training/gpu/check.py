"""`muse check-gpu`: each part logs its table, and returns whether it agreed with the CPU."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl
import torch

from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import comparison
from muse_training.datasets.training_set import prepare_training_set
from muse_training.gpu import job_check, training_check
from muse_training.gpu.runtime import TorchRuntime
from muse_training.settings import Settings

_MOST_SEEKERS = 100_000


@dataclass(frozen=True)
class Checks:
    model: Model
    device: torch.device
    log: Callable[[str], None]

    def networks(self, trial: comparison.Trial) -> bool:
        self.log(f"\nONNX networks: the median of {trial.calls} calls, copies included")
        runtime = TorchRuntime(self.model, self.device)
        found = list(comparison.compare(self.model, runtime, trial))
        self.log(
            comparison.table_of(
                found, {each.network: runtime.place(each.network) for each in found}
            )
        )
        return all(each.passed for each in found)

    def scan(self, seekers: pl.DataFrame, ads: pl.DataFrame, cores: int | None = None) -> bool:
        """The whole batch job, with `cores` as in `on_device`."""
        seekers = seekers.head(_MOST_SEEKERS)
        self.log(f"\nThe batch job: {len(seekers):,} seekers, {len(ads):,} ads")
        found = job_check.check_job(self.model, seekers, ads, self.device, cores)
        self.log(job_check.table_of(found))
        return found.passed

    def training(self, dataset: Dataset, epochs: int) -> bool:
        settings = with_epochs(Settings.model_validate(self.model.card.settings), epochs)
        training_set = prepare_training_set(dataset, settings)
        self.log(
            f"\nTraining: {len(training_set.pairs):,} pairs, {torch.get_num_threads()} CPU threads"
        )
        found = training_check.check_training(training_set, settings, self.device)
        self.log(training_check.table_of(found))
        return found.passed


def with_epochs(settings: Settings, epochs: int) -> Settings:
    """Turns off early stopping, so that both devices do the same work."""
    fixed = {"epochs": epochs, "patience": epochs}
    tiers = {"first_tier": settings.first_tier, "reranker": settings.reranker}
    return settings.model_copy(
        update={name: tier.model_copy(update=fixed) for name, tier in tiers.items()}
    )
