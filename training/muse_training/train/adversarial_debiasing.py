"""Adversarial debiasing: MUSE.0's loss, with a penalty if seekers' vectors reveal their gender."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from muse_jobs.numeric.arrays import Integers
from muse_training.models.inputs import tensor
from muse_training.models.muse0 import FirstTier
from muse_training.train.loop import Loss
from muse_training.train.muse0_objective import FirstTierTask, held_out_histories
from muse_training.train.tower_batch import TowerBatch

_SEEKERS_PER_STEP = 1_024


@dataclass(frozen=True)
class DebiasingTask(FirstTierTask):
    strength: float

    def joint_loss(self, batch: Integers, rng: np.random.Generator) -> Loss[FirstTier]:
        ranking_loss = super().joint_loss(batch, rng)
        if not self.strength:
            return ranking_loss
        training_set, rows = self.training_set, self._draw_pairs(rng)
        histories = held_out_histories(training_set, rows, rng)
        inputs = TowerBatch.of(training_set, rows, histories, rows[:0], self.device)
        groups = tensor(training_set.genders[training_set.pairs.seekers[rows]], self.device)

        def loss(network: FirstTier) -> Tensor:
            assert network.adversary is not None
            ranking, training = ranking_loss(network), network.training
            # As served: dropout would hide from the adversary what a probe can see.
            vectors, _ = inputs.embed(network.eval())
            network.train(training)
            own_loss, leak = network.adversary(vectors, groups)
            return ranking + own_loss + self.strength * leak

        return loss

    def _draw_pairs(self, rng: np.random.Generator) -> Integers:
        """One pair for each of some seekers, so that frequent applicants weigh no more."""
        firsts, counts = self._spans
        drawn = rng.choice(len(firsts), min(len(firsts), _SEEKERS_PER_STEP), replace=False)
        return firsts[drawn] + rng.integers(counts[drawn])

    @cached_property
    def _spans(self) -> tuple[Integers, Integers]:
        """For each seeker whose gender is known: their first pair, and how many they have."""
        seekers, firsts, counts = np.unique(
            self.training_set.pairs.seekers, return_index=True, return_counts=True
        )
        known = ~np.isnan(self.training_set.genders[seekers])
        return firsts[known], counts[known]
