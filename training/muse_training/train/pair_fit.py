"""How well an ad fits the seeker who chose it, in the eyes of a first tier.

The ad is scored for its own seeker and for a panel of others. A real choice suits its own seeker
better than most. Under shuffled ids, random clicks, or one ad for everyone, it suits them no better
than anyone else. So the measure has a known zero, and does not reward an ad for being popular.
"""

import numpy as np
import polars as pl
import torch

from muse_jobs.numeric.arrays import Array, Doubles, Floats, Integers, Mask
from muse_training.datasets.training_set import TrainingSet
from muse_training.models.inputs import device_of
from muse_training.models.muse0 import FirstTier
from muse_training.train.muse0_objective import held_out_histories
from muse_training.train.tower_batch import TowerBatch

PANEL = 300
"""Of other seekers, and of the ads that stand for the market."""
_FEWEST_ALIKE, _SHARE_ALIKE = 10, 0.02
_FEWEST_PAIRS, _MOST_PAIRS = 100, 2_000


def pair_fits(seekers: Floats, ads: Floats, market: Floats, people: Array) -> Doubles:
    """Minus the log of the share of seekers whom the ad suits as well, less its mean by chance.

    `seekers`, `ads` and `people` have a row for each pair. The result is NaN for a seeker whom the
    model cannot tell from many others.
    """
    is_distinct = _is_distinct(seekers, people)
    # In standard scores over the market, so that no seeker likes every ad more than another does.
    ads = ads - market.mean(axis=0)
    seekers = seekers / ((seekers @ market.T).std(axis=1, keepdims=True) + 1e-9)
    panel = seekers[np.random.default_rng(0).permutation(np.flatnonzero(is_distinct))[:PANEL]]
    leads = np.round(ads @ panel.T - (seekers * ads).sum(axis=1, keepdims=True), 4)
    shares = (0.5 + (np.sign(leads) + 1).sum(axis=1) / 2) / (1 + len(panel))
    return np.where(is_distinct, -np.log(shares) - 1, np.nan)


@torch.no_grad()
def usual_fit(network: FirstTier, training_set: TrainingSet, unseen: Integers) -> float | None:
    """The mean, over pairs that `network` has not learned from, if they are enough."""
    rng = np.random.default_rng(0)
    if len(rows := rng.permutation(unseen)[:_MOST_PAIRS]) < _FEWEST_PAIRS:
        return None
    histories = held_out_histories(training_set, rows, rng)
    market = rng.permutation(len(training_set.ads))[:PANEL]
    batch = TowerBatch.of(training_set, rows, histories, market, device_of(network))
    seekers, ads = (each.cpu().numpy() for each in batch.embed(network.eval()))
    people = training_set.people[training_set.pairs.seekers[rows]]
    fits = pair_fits(seekers, ads[: len(rows)], ads[len(rows) :], people)
    return round(float(np.nanmean(fits)), 3) if np.isfinite(fits).sum() >= _FEWEST_PAIRS else None


def _is_distinct(seekers: Floats, people: Array) -> Mask:
    """False for those with an empty profile and no history, and for copies of one profile."""
    _, kinds = np.unique(seekers.round(4), axis=0, return_inverse=True)
    alike = pl.DataFrame({"kind": kinds, "id": people}).select(pl.n_unique("id").over("kind"))
    return alike["id"].to_numpy() < max(_FEWEST_ALIKE, _SHARE_ALIKE * len(np.unique(people)))
