"""The hires that lists of ads lead to in a simulated market, by the simulator's own rule."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.numeric.arrays import Doubles, Integers
from muse_jobs.schema.columns import day_number
from muse_training.datasets.simulation.market import Outcome, Scenario, run_market
from muse_training.datasets.simulation.matching import Board, acceptance, appeal, search

TRUTH_FILE = "truth.json"
_APPLICATIONS = 3
_LEAST_APPEAL = 0.75
"""Half of the highest appeal. With no threshold, an unwanted ad would be filled by being shown."""


class Hires(NamedTuple):
    hires: int
    appeal: float
    """The mean over the hires."""


@dataclass(frozen=True)
class TrueMarket:
    """A simulated market on its last day, with the traits that its tables hide."""

    scenario: Scenario
    outcome: Outcome

    @classmethod
    def behind(cls, folder: Path, dataset: Dataset) -> Self:
        """Runs the market of `dataset` again."""
        truth = folder / TRUTH_FILE
        try:
            scenario = TypeAdapter(Scenario).validate_json(truth.read_bytes())
        except ValidationError as error:
            raise InvalidInputError(f"{truth}: not as `muse simulate` writes it") from error
        outcome = run_market(scenario)
        if (len(outcome.seekers), len(outcome.ads)) != (len(dataset.seekers), len(dataset.ads)):
            raise InvalidInputError(f"{truth}: gives another market than the tables beside it")
        return cls(scenario, outcome)

    def wanted(self, seeker_ids: pl.Series) -> pl.DataFrame:
        """The pairs of one more search for a hire by each seeker, which no model has seen."""
        towns, jobs, ads = self.outcome.towns, self.outcome.jobs, self.outcome.ads
        numbers = np.flatnonzero(ads["closes"] >= day_number(self.scenario.today))
        numbers = numbers[np.argsort(Board.keys(ads[numbers], towns, jobs), kind="stable")]
        seekers = self.outcome.seekers[_numbers(seeker_ids)]
        rng = np.random.default_rng([self.scenario.seed, 3])
        board = Board(ads[numbers], towns, jobs)
        searches = search(board, seekers, self.scenario.noise, rng, hire=True)
        ad_ids = "a" + pl.Series(numbers[searches.taken(searches.rows, 0.0)]).cast(pl.String)
        pairs = pl.DataFrame({"seeker_id": seeker_ids, "ad_id": ad_ids})
        return pairs.filter(np.isfinite(searches.utilities.max(axis=1)))

    def hires(self, shown: pl.DataFrame) -> Hires:
        """Each seeker applies to the most appealing ads shown, and each ad hires at most one."""
        seekers, ads = _numbers(shown["seeker_id"]), _numbers(shown["ad_id"])
        pairs = self.outcome.seekers[seekers], self.outcome.ads[ads, None], self.outcome.jobs
        applications = (
            pl.DataFrame({"seeker": seekers, "ad": ads})
            .with_columns(appeal=appeal(*pairs)[:, 0], acceptance=acceptance(*pairs)[:, 0])
            .filter(pl.col("appeal") >= _LEAST_APPEAL)
            .sort("appeal", "ad", descending=True)
            .filter(pl.int_range(pl.len()).over("seeker") < _APPLICATIONS, pl.col("acceptance") > 0)
        )
        columns = (applications[name].to_numpy() for name in ("seeker", "ad", "acceptance"))
        appeals = applications["appeal"].to_numpy()[deferred_acceptance(*columns)]
        return Hires(len(appeals), float(appeals.mean()) if len(appeals) else 0.0)


def deferred_acceptance(seekers: Integers, ads: Integers, merits: Doubles) -> Integers:
    """The applications that end in hires (Gale and Shapley, 1962).

    A seeker prefers earlier rows. An ad prefers the highest merit, then the lowest seeker.
    """
    standing = np.ones(len(seekers), np.bool_)
    while True:
        rows = np.flatnonzero(standing)
        rows = rows[np.unique(seekers[rows], return_index=True)[1]]
        rows = rows[np.argsort(-merits[rows], kind="stable")]
        held = rows[np.unique(ads[rows], return_index=True)[1]]
        if len(held) == len(rows):
            return held
        standing[np.setdiff1d(rows, held)] = False


def _numbers(ids: pl.Series) -> Integers:
    """A simulated id is a letter, then the row."""
    return ids.str.slice(1).cast(pl.Int64).to_numpy()
