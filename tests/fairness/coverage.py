"""How often the audit covers the truth: `python -m tests.fairness.coverage KIND RUNS`."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from muse_jobs.io.tables.dataset import Dataset, read_dataset
from muse_training.fairness.audit.attribute import attribute_of
from muse_training.fairness.audit.gaps import Source, measure_gaps
from tests.support import simulate

PLANTED = -0.05
_FIRST_SEED = 2_000  # The method was chosen on lower seeds.
NO_LISTS = pl.DataFrame(schema={"seeker_id": pl.String, "ad_id": pl.String, "rank": pl.Int64})


def segregated(seed, size=3_000, occupations=150, gap=PLANTED):
    """Women seek lower-paid occupations and shorter hours, which pay less, and not linearly.

    Each seeker is hired for an ad of their own, in their occupation nine times in ten. Its log wage
    is `gap` higher for a woman.
    """
    rng = np.random.default_rng(seed)
    pay, popularity = rng.normal(0, 0.25, occupations), rng.lognormal(0, 0.8, occupations)
    job = rng.choice(occupations, size, p=popularity / popularity.sum())
    hours = rng.choice([20, 28, 35, 39], size)
    leaning = rng.normal(0, 0.6, occupations) - 3 * pay
    woman = rng.random(size) < 1 / (1 + np.exp(-leaning[job] - (hours < 30) + 0.5))
    codes = np.array([f"A{number:04d}" for number in range(occupations)])
    seekers = pl.DataFrame(
        {
            "seeker_id": [f"s{number}" for number in range(size)],
            "occupation": codes[job],
            "hours": hours * 1.0,
            "gender": np.where(woman, "female", "male"),
        }
    )
    log_wages = 2.7 + pay[job] - 0.1 * (hours < 30) + gap * woman + rng.normal(0, 0.15, size)
    ads = pl.DataFrame(
        {
            "ad_id": [f"a{number}" for number in range(size)],
            "occupation": codes[np.where(rng.random(size) < 0.9, job, rng.permutation(job))],
            "wage": np.exp(log_wages),
        }
    )
    hires = seekers.select("seeker_id", ads["ad_id"], kind=pl.lit("hire"))
    return Dataset(seekers, ads, hires.with_columns(date=pl.lit(None, pl.Date)))


def market_gaps(dataset, outcomes, sources=(Source.HIRES,)):
    return measure_gaps(dataset, NO_LISTS, attribute_of(dataset.seekers), outcomes, sources=sources)


def synthetic_run(seed):
    """Pairs of a comparison and its true controlled gap."""
    found = market_gaps(segregated(seed), ["wage", "segregation"])
    return list(zip(found, (PLANTED, 0.0), strict=True))


def simulated_run(seed, gap):
    """With no planted gap, gender acts through the occupation sought alone."""
    with tempfile.TemporaryDirectory() as scratch:
        scenario = {"seekers": 10_000, "ads": 2_000, "weeks": 4, "seed": seed, "gender_gap": gap}
        folder = simulate(Path(scratch), **scenario)
        dataset, truth = read_dataset(folder), json.loads((folder / "truth.json").read_text())
    outcomes = ["wage"] if gap else ["wage", "segregation"]
    found = market_gaps(dataset, outcomes, (Source.HIRES, Source.APPLICATIONS))
    return [(each, -truth[f"realised_gender_gap_in_{each.source}"]) for each in found]


def summary(runs):
    rows = [
        {
            "outcome": each.outcome,
            "source": each.source.value,
            "truth": truth,
            "raw": each.raw.value,
            "controlled": each.controlled.value,
            "covered": each.controlled.low <= truth <= each.controlled.high,
            "z": (each.controlled.value - truth)
            * 3.92
            / (each.controlled.high - each.controlled.low),
        }
        for run in runs
        for each, truth in run
    ]
    groups = pl.DataFrame(rows).group_by("outcome", "source", maintain_order=True)
    return groups.agg(pl.all().mean(), z_spread=pl.std("z"), runs=pl.len())


RUNS = {
    "synthetic": synthetic_run,
    "planted": lambda seed: simulated_run(seed, -PLANTED),
    "unplanted": lambda seed: simulated_run(seed, 0.0),
}

if __name__ == "__main__":
    with pl.Config(tbl_cols=-1, tbl_width_chars=120, float_precision=4):
        print(summary(map(RUNS[sys.argv[1]], range(_FIRST_SEED, _FIRST_SEED + int(sys.argv[2])))))
