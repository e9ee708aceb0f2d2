"""Adversarial debiasing: MUSE.0's loss, with a penalty if seekers' vectors reveal their gender."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from muse_jobs.numeric.arrays import Integers
from muse_training.models.inputs import tensor
from muse_training.models.muse0 import FirstTier
from muse_training.train.muse0_objective import FirstTierTask, embed, held_out_histories

_SEEKERS_PER_STEP = 1_024


@dataclass(frozen=True)
class DebiasingTask(FirstTierTask):
    strength: float

    def joint_loss(self, network: FirstTier, batch: Integers, rng: np.random.Generator) -> Tensor:
        loss = super().joint_loss(network, batch, rng)
        if network.adversary is None:
            return loss
        training_set, rows = self.training_set, self._draw_pairs(rng)
        pairs, histories = training_set.pairs[rows], held_out_histories(training_set, rows, rng)
        # As served: dropout would hide from the adversary what a probe can see.
        training = network.training
        vectors, _ = embed(network.eval(), training_set, pairs.seekers, histories, pairs.ads[:1])
        network.train(training)
        groups = tensor(training_set.genders[pairs.seekers], vectors.device)
        own_loss, leak = network.adversary(vectors, groups)
        return loss + own_loss + self.strength * leak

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
