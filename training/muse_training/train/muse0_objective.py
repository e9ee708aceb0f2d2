"""What MUSE.0 minimises in each phase, and how it is judged on held-out pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from muse_jobs.features.history import Histories
from muse_jobs.numeric.arrays import Doubles, Integers, Mask
from muse_training.datasets.training_set import TrainingSet
from muse_training.models.inputs import Inputs, device_of, tensor, tower_tensors
from muse_training.models.muse0 import FirstTier
from muse_training.settings import FirstTierSettings
from muse_training.train import losses
from muse_training.train.negative_sampling import (
    SampledNegatives,
    batches_by_time,
    farther_than_the_match,
    popularity_weights,
    sample_negatives,
)

_STEPS_PER_EPOCH = 300
_LARGEST_BATCH = 1_024
_UNDATED_NEW_SHARE = 0.65
_VALIDATION_PAIRS = 10_000
_VALIDATION_BATCH = 2_500
_VALIDATION_ADS = 8_000


class TwoTowers(Protocol):
    def seeker_vectors(self, inputs: Inputs) -> Tensor: ...

    def ad_vectors(self, inputs: Inputs) -> Tensor: ...

    def parameters(self) -> Iterator[torch.nn.Parameter]: ...


@dataclass(frozen=True)
class FirstTierTask:
    training_set: TrainingSet
    rows: Integers
    """The pairs to learn from."""
    settings: FirstTierSettings

    def batches(self, rng: np.random.Generator) -> list[Integers]:
        """Batches grow with the data, since a step's cost is mostly that of its negatives."""
        grown = min(len(self.rows) // _STEPS_PER_EPOCH, _LARGEST_BATCH)
        size = max(self.settings.batch_size, grown)
        return batches_by_time(self.training_set.pairs, self.rows, size, rng)

    def facet_loss(self, network: FirstTier, batch: Integers, rng: np.random.Generator) -> Tensor:
        """The first phase. Facets share no weights, so summing their losses trains each alone."""
        training_set, device = self.training_set, device_of(network)
        pairs, sampled = training_set.pairs[batch], self._negatives(batch, rng)
        seeker_inputs = tower_tensors(training_set.seekers[pairs.seekers], device)
        ad_inputs = tower_tensors(training_set.ads[np.append(pairs.ads, sampled.ads)], device)
        seekers = network.content(seeker_inputs, "seeker")
        total = torch.zeros((), device=device)
        for facet, ads in network.content(ad_inputs, "ad").items():
            allowed = sampled.allowed
            if facet == "geography":
                allowed = farther_than_the_match(training_set, pairs, sampled)
            positive = (seekers[facet] * ads[: len(batch)]).sum(dim=1)
            negatives = seekers[facet] @ ads[len(batch) :].T
            total = total + self._loss(positive, negatives, _log_weights(sampled, allowed, device))
        return total

    def joint_loss(self, network: FirstTier, batch: Integers, rng: np.random.Generator) -> Tensor:
        """The second phase: the sum of the facets' scores."""
        training_set, sampled = self.training_set, self._negatives(batch, rng)
        hidden = rng.random(len(batch)) < self.settings.history_dropout
        histories = held_out_histories(training_set, batch, rng).without(hidden)
        return self._loss(*_scores(network, training_set, batch, histories, sampled))

    def _negatives(self, batch: Integers, rng: np.random.Generator) -> SampledNegatives:
        pairs, size = self.training_set.pairs[batch], self.settings.negatives
        return sample_negatives(self.training_set, pairs, size, self._sampling_weights, rng)

    @cached_property
    def _sampling_weights(self) -> Doubles:
        if self.settings.loss == "triplet":
            return np.ones(len(self.training_set.ads))
        return popularity_weights(self.training_set, self.rows)

    def _loss(self, positive: Tensor, negatives: Tensor, log_weights: Tensor) -> Tensor:
        if hardest := self.settings.hardest_negatives:
            log_weights = losses.only_hardest(negatives, log_weights, hardest)
        if self.settings.loss == "triplet":
            return losses.triplet(positive, negatives, log_weights, self.settings.margin).mean()
        return losses.sampled_softmax(positive, negatives, log_weights).mean()


def held_out_histories(
    training_set: TrainingSet, rows: Integers, rng: np.random.Generator
) -> Histories:
    """With no dates, most histories are hidden, so that new seekers stay the main case."""
    histories = training_set.histories[rows]
    if training_set.pairs.dated:
        return histories
    return histories.without(rng.random(len(rows)) < _UNDATED_NEW_SHARE)


@torch.no_grad()
def held_out_ndcg(network: TwoTowers, training_set: TrainingSet, rows: Integers) -> float:
    """Estimated from a large sample of ads, which is the same at every call."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(rows)[:_VALIDATION_PAIRS]
    weights = popularity_weights(training_set, training_set.folds.first_tier)
    found = []
    for batch in batches_by_time(training_set.pairs, rows, _VALIDATION_BATCH, rng):
        pairs = training_set.pairs[batch]
        sampled = sample_negatives(training_set, pairs, _VALIDATION_ADS, weights, rng)
        histories = held_out_histories(training_set, batch, rng)
        found.append(losses.ranks(*_scores(network, training_set, batch, histories, sampled)))
    return float(losses.gains(torch.cat(found)).mean())


def embed(
    network: TwoTowers,
    training_set: TrainingSet,
    seekers: Integers,
    histories: Histories,
    ads: Integers,
) -> tuple[Tensor, Tensor]:
    """The vectors of these rows. Each ad goes through the tower once, however often it is named."""
    past, device = histories.weights, next(network.parameters()).device
    distinct, places = np.unique(np.concatenate([ads, past.indices]), return_inverse=True)
    vectors = network.ad_vectors(tower_tensors(training_set.ads[distinct], device))
    wanted, past_ads = tensor(places, device).split([len(ads), past.nnz])

    inputs = tower_tensors(training_set.seekers[seekers], device)
    inputs["past_ads"] = tensor(histories.lengths[:, None], device)
    inputs["history"] = torch.nn.functional.embedding_bag(
        past_ads,
        vectors,
        tensor(past.indptr[:-1].astype(np.int64), device),
        mode="sum",
        per_sample_weights=tensor(past.data, device),
    )
    return network.seeker_vectors(inputs), vectors.index_select(0, wanted)


def _scores(
    network: TwoTowers,
    training_set: TrainingSet,
    batch: Integers,
    histories: Histories,
    sampled: SampledNegatives,
) -> tuple[Tensor, Tensor, Tensor]:
    """The arguments of a loss."""
    pairs = training_set.pairs[batch]
    wanted = np.concatenate([pairs.ads, sampled.ads])
    seekers, ads = embed(network, training_set, pairs.seekers, histories, wanted)
    matched, negatives = ads.split([len(pairs), len(sampled.ads)])
    log_weights = _log_weights(sampled, sampled.allowed, ads.device)
    return (seekers * matched).sum(dim=1), seekers @ negatives.T, log_weights


def _log_weights(sampled: SampledNegatives, allowed: Mask, device: torch.device) -> Tensor:
    """The logQ correction, or -inf for an ad that may not be the pair's negative."""
    return tensor(np.where(allowed, -sampled.log_q, np.float32(-np.inf)), device)
