"""What MUSE.0 minimises in each phase, and how it is judged on held-out pairs."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from muse_jobs.features.history import Histories
from muse_jobs.numeric.arrays import Floats, Integers, Mask
from muse_training.datasets.pairs import Grade
from muse_training.datasets.training_set import TrainingSet
from muse_training.models.inputs import tensor, tower_tensors
from muse_training.models.muse0 import FirstTier
from muse_training.settings import FirstTierSettings
from muse_training.train import losses
from muse_training.train.ad_ages import AgeEffect
from muse_training.train.loop import Loss
from muse_training.train.negative_sampling import (
    SampledNegatives,
    SamplingWeights,
    batches_by_time,
    farther_than_the_match,
    popularity_weights,
    sample_negatives,
)
from muse_training.train.tower_batch import TowerBatch, TwoTowers

_STEPS_PER_EPOCH = 300
_LARGEST_BATCH = 1_024
_UNDATED_NEW_SHARE = 0.65
_CLICK_WEIGHTS = 0.05, 0.5
"""The least and the most that one click weighs against one application."""
_VALIDATION_PAIRS = 10_000
_VALIDATION_BATCH = 2_500
_VALIDATION_ADS = 8_000


@dataclass(frozen=True)
class FirstTierTask:
    training_set: TrainingSet
    rows: Integers
    """The pairs to learn from."""
    settings: FirstTierSettings
    device: torch.device

    def batches(self, rng: np.random.Generator) -> list[Integers]:
        """Batches grow with the data, since a step's cost is mostly that of its negatives."""
        grown = min(len(self.rows) // _STEPS_PER_EPOCH, _LARGEST_BATCH)
        size = max(self.settings.batch_size, grown)
        batches = batches_by_time(self.training_set.pairs, self.rows, size, rng)
        return batches[: -(-pairs_per_epoch(len(self.rows)) // size)]

    def facet_loss(self, batch: Integers, rng: np.random.Generator) -> Loss[FirstTier]:
        """The first phase. Facets share no weights, so summing their losses trains each alone."""
        training_set, device = self.training_set, self.device
        pairs, sampled = training_set.pairs[batch], self._negatives(batch, rng)
        seeker_inputs = tower_tensors(training_set.seekers[pairs.seekers], device)
        ad_inputs = tower_tensors(training_set.ads[np.append(pairs.ads, sampled.ads)], device)
        usual, farther = (
            _log_weights(sampled, allowed, device)
            for allowed in (sampled.allowed, farther_than_the_match(training_set, pairs, sampled))
        )

        weights = self._weights(batch)

        def loss(network: FirstTier) -> Tensor:
            seekers, each = network.content(seeker_inputs, "seeker"), []
            for facet, ads in network.content(ad_inputs, "ad").items():
                log_weights = farther if facet == "geography" else usual
                each.append(self._loss(*_scores(seekers[facet], ads), log_weights) @ weights)
            return torch.stack(each).sum()

        return loss

    def joint_loss(self, batch: Integers, rng: np.random.Generator) -> Loss[FirstTier]:
        """The second phase: the sum of the facets' scores."""
        training_set, sampled = self.training_set, self._negatives(batch, rng)
        hidden = rng.random(len(batch)) < self.settings.history_dropout
        histories = held_out_histories(training_set, batch, rng).without(hidden)
        inputs = TowerBatch.of(training_set, batch, histories, sampled.ads, self.device)
        log_weights = _log_weights(sampled, sampled.allowed, self.device)
        if effect := self._age_effect:
            pairs, opens = training_set.pairs[batch], training_set.ads.dense["opens"]
            offsets = effect.offsets(pairs.days, opens[pairs.ads], opens[sampled.ads])
            log_weights += tensor(offsets, self.device)
        weights = self._weights(batch)
        return lambda network: self._loss(*_scores(*inputs.embed(network)), log_weights) @ weights

    def _weights(self, batch: Integers) -> Tensor:
        return tensor(self.pair_weights[batch] / np.float32(len(batch)), self.device)

    @cached_property
    def pair_weights(self) -> Floats:
        """For every pair. Their mean over `rows` is 1."""
        pairs, share = self.training_set.pairs, self.settings.click_share
        is_click = pairs.grades == Grade.CLICK
        clicks = is_click[self.rows].sum()
        level = (len(self.rows) - clicks) / max(clicks, 1) * share / (1 - share)
        weights = np.where(is_click, np.clip(level, *_CLICK_WEIGHTS), 1)
        if pairs.dated and (half_life := self.settings.half_life_days):
            weights *= 0.5 ** ((pairs.days[self.rows].max() - pairs.days).clip(0) / half_life)
        return (weights / weights[self.rows].mean()).astype(np.float32)

    @cached_property
    def _age_effect(self) -> AgeEffect | None:
        pairs, columns = self.training_set.pairs[self.rows], self.training_set.filter_columns
        if not (self.settings.age_correction and pairs.dated):
            return None
        opens = self.training_set.ads.dense["opens"]
        return AgeEffect.fit(pairs.days, pairs.ads, opens, columns.closes, since=columns.opens)

    def _negatives(self, batch: Integers, rng: np.random.Generator) -> SampledNegatives:
        pairs, size = self.training_set.pairs[batch], self.settings.negatives
        return sample_negatives(self.training_set, pairs, size, self._sampling_weights, rng)

    @cached_property
    def _sampling_weights(self) -> SamplingWeights:
        weights = popularity_weights(self.training_set, self.rows)
        if self.settings.loss == "triplet":
            weights = np.ones_like(weights)
        return SamplingWeights(self.training_set.filter_columns, weights)

    def _loss(self, positive: Tensor, negatives: Tensor, log_weights: Tensor) -> Tensor:
        if hardest := self.settings.hardest_negatives:
            log_weights = losses.only_hardest(negatives, log_weights, hardest)
        if self.settings.loss == "triplet":
            return losses.triplet(positive, negatives, log_weights, self.settings.margin)
        return losses.sampled_softmax(positive, negatives, log_weights)


def pairs_per_epoch(pairs: int) -> int:
    """All of them, until the batches stop growing. Past that, a number that grows as their root."""
    return min(pairs, math.isqrt(pairs * _STEPS_PER_EPOCH * _LARGEST_BATCH))


def held_out_histories(
    training_set: TrainingSet, rows: Integers, rng: np.random.Generator
) -> Histories:
    """With no dates, most histories are hidden, so that new seekers stay the main case."""
    histories = training_set.histories[rows]
    if training_set.pairs.dated:
        return histories
    return histories.without(rng.random(len(rows)) < _UNDATED_NEW_SHARE)


class HeldOutNdcg:
    """Estimated on a sample of pairs, from a large sample of ads. Both are drawn once."""

    def __init__(self, training_set: TrainingSet, rows: Integers, device: torch.device) -> None:
        rng, self._batches = np.random.default_rng(0), []
        rows = rng.permutation(training_set.of_interest(rows, Grade.APPLICATION))[
            :_VALIDATION_PAIRS
        ]
        popularity = popularity_weights(training_set, training_set.folds.first_tier)
        weights = SamplingWeights(training_set.filter_columns, popularity)
        for batch in batches_by_time(training_set.pairs, rows, _VALIDATION_BATCH, rng):
            pairs = training_set.pairs[batch]
            sampled = sample_negatives(training_set, pairs, _VALIDATION_ADS, weights, rng)
            histories = held_out_histories(training_set, batch, rng)
            inputs = TowerBatch.of(training_set, batch, histories, sampled.ads, device)
            stands_for = tensor(np.exp(-sampled.log_q), device)
            self._batches.append((inputs, tensor(sampled.allowed, device), stands_for))

    @torch.no_grad()
    def __call__(self, network: TwoTowers) -> float:
        ranks = []
        for inputs, allowed, stands_for in self._batches:
            positive, negatives = _scores(*inputs.embed(network))
            ahead = (
                negatives.sub_(positive[:, None]).sign_().add_(1).mul_(allowed)
            )  # A tie is half.
            ranks.append(1 + ahead @ stands_for / 2)
        return float(losses.gains(torch.cat(ranks)).mean())


def _scores(seekers: Tensor, ads: Tensor) -> tuple[Tensor, Tensor]:
    """Of each seeker with their own ad, and with each negative. Their own ads come first."""
    matched, negatives = ads.split([len(seekers), len(ads) - len(seekers)])
    return (seekers * matched).sum(dim=1), seekers @ negatives.T


def _log_weights(sampled: SampledNegatives, allowed: Mask, device: torch.device) -> Tensor:
    """The logQ correction, or -inf for an ad that may not be the pair's negative."""
    return tensor(np.where(allowed, -sampled.log_q, np.float32(-np.inf)), device)
