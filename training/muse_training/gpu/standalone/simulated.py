"""The parts that run the product itself, on a simulated country. They need no Ray."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path

import torch

from muse_jobs.cli.processes import usable_cores
from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.io.tables.reading import read_table
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes.comparison import Trial
from muse_jobs.schema.columns import ADS, SEEKERS
from muse_training.datasets.simulation.market import Scenario, run_market
from muse_training.datasets.simulation.tables import write_market
from muse_training.datasets.training_set import TrainingSet, prepare_training_set
from muse_training.gpu import training_check
from muse_training.gpu.check import Checks, with_epochs
from muse_training.settings import load_settings
from muse_training.train.export import export_model
from muse_training.train.local import training_threads
from muse_training.train.stages import fit

_SAMPLE = Scenario(seekers=12_000, ads=6_000, regions=13, today=date(2026, 3, 2), weeks=12)
"""A larger scenario with the same seed and regions has the same towns and trades."""
_SETTINGS = with_epochs(
    load_settings(data={"prior_below": 0}, reranker={"blind_epochs": 2, "max_lists": 4_000}), 3
)
_TRIAL = Trial(calls=5)


@dataclass
class Simulated:
    folder: Path
    device: torch.device
    log: Callable[[str], None]

    def training(self) -> bool:
        self.log(f"{len(self._training_set.pairs):,} pairs")
        with training_threads(usable_cores()):
            found = training_check.check_training(self._training_set, _SETTINGS, self.device)
        self.log(training_check.table_of(found))
        return found.passed

    def job(self, ads: int, seekers: int) -> bool:
        """Trains a model of the default size on the device, and checks its networks and its job."""
        with training_threads(usable_cores()):
            trained = fit(self._training_set, _SETTINGS, device=self.device)
        (folder := self.folder / "model").mkdir()
        export_model(trained, self._training_set, _SETTINGS, folder)
        checks = Checks(Model.open(folder), self.device, self.log)
        country = self._written(replace(_SAMPLE, seekers=seekers, ads=ads, weeks=1), "country")
        tables = (
            read_table(country / "seekers.parquet", SEEKERS),
            read_table(country / "open_ads.parquet", ADS),
        )
        return all([checks.networks(_TRIAL), checks.scan(*tables)])

    @cached_property
    def _training_set(self) -> TrainingSet:
        return prepare_training_set(read_dataset(self._written(_SAMPLE, "sample")), _SETTINGS)

    def _written(self, scenario: Scenario, name: str) -> Path:
        (folder := self.folder / name).mkdir(exist_ok=True)
        write_market(run_market(scenario), scenario, folder)
        return folder
