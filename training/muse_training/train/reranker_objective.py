"""What the rerankers minimise, and how the default ranker is chosen."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from muse_jobs.features.featuriser import Features
from muse_jobs.index.encoder import in_batches
from muse_jobs.index.ordering import likeness_order
from muse_jobs.index.query import CANDIDATES
from muse_jobs.index.segment import Embeddings, Segment, segment_of
from muse_jobs.numeric.arrays import Array, Integers, Mask
from muse_jobs.ranking.rankers import FIRST_TIER, HEADS
from muse_training.datasets.heap import trim_heap
from muse_training.datasets.pairs import Grade
from muse_training.datasets.training_set import TrainingSet
from muse_training.models.inputs import device_of, tensor
from muse_training.models.muse import Muse, Tower
from muse_training.models.rerankers import Reranker
from muse_training.settings import RerankerSettings, Settings
from muse_training.train import losses
from muse_training.train.listwise_examples import (
    ListwiseExamples,
    listwise_examples,
    rank_strata,
)
from muse_training.train.loop import Loss
from muse_training.train.muse0_objective import pairs_per_epoch

_LISTS = 20_000
_FEWEST_TO_LEARN = 50
_FEWEST_TO_JUDGE = 100
_VALIDATION_LISTS = 2_500
_PAIRS_PER_LIST = 5
"""Lists are drawn from this many times as many of the latest pairs, to have enough hires."""
_BLENDS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
_BLENDING_BATCHES = 50


@dataclass(frozen=True)
class SecondTierTask:
    training: ListwiseExamples
    pre_training: ListwiseExamples
    """The first tier's own pairs, which are many, with its overfitted scores and ranks hidden."""
    validation: ListwiseExamples
    """Whole lists, so that ranks are exact. Hires only, if there are enough."""
    ads: Tensor
    """[ads, inputs]: MUSE.0's vector if the rerankers read it, then the ad's numbers."""
    settings: RerankerSettings

    @classmethod
    def build(cls, muse: Muse, training_set: TrainingSet, settings: Settings) -> Self:
        own, rng = settings.reranker, np.random.default_rng(settings.seed)
        most = own.max_lists or lists_per_stage(len(training_set.pairs))
        training_set, segment = _indexed(muse, training_set.latest(_PAIRS_PER_LIST * most))
        strata = rank_strata(own.negatives, top_heavy=own.hard_negatives)

        def lists_of(rows: Integers) -> ListwiseExamples:
            rows = training_set.sample(rows, most, rng)
            lists = listwise_examples(
                muse, training_set, segment, rows, strata, rng, own.passed_over
            )
            return replace(lists, grades=_promoted(lists.grades))

        folds = training_set.folds
        training = lists_of(folds.reranker)
        pre_trains = own.blind_epochs and len(training)
        pre_training = lists_of(folds.first_tier[: None if pre_trains else 0])
        pre_training.first_scores[:] = pre_training.first_ranks[:] = 0
        rows = rng.permutation(training_set.of_interest(folds.validation))[:_VALIDATION_LISTS]
        every_rank = np.arange(CANDIDATES + 1)
        validation = listwise_examples(muse, training_set, segment, rows, every_rank, rng)
        read = [segment.vectors] if own.read_vectors else []
        ads = tensor(np.hstack([*read, training_set.ads.numbers]), device_of(muse))
        return cls(training, pre_training, validation, ads, own)

    @cached_property
    def used_features(self) -> Mask:
        used = [lists.pairs.any(axis=(0, 1)) for lists in (self.training, self.pre_training)]
        return np.any(used, axis=0)

    def batches(self, network: Reranker, rng: np.random.Generator) -> list[Integers]:
        lowest = min(self._grades(network))
        usable = self.training.grades >= lowest
        rows, size = rng.permutation(np.flatnonzero(usable)), self.settings.batch_size
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def loss(self, batch: Integers, _: np.random.Generator) -> Loss[Reranker]:
        """Each head learns from the lists of its grade or higher.

        A second term sets the pair's ad against those that were passed over beside it. An ad
        further down was less likely to be seen, so it is discounted by a learned position bias.
        """
        lists, device = self.training[batch], self.ads.device
        scores_by, log_weights = self._scores(lists), tensor(lists.log_weights[:, 1:], device)
        grades, shown = tensor(lists.grades, device), tensor(lists.passed_over, device)
        is_empty, lower, most_shown = shown.isnan(), shown.nan_to_num(), shown.shape[1]
        own = losses.sampled_softmax if self.settings.loss == "softmax" else losses.binary

        def loss(network: Reranker) -> Tensor:
            scores, total = scores_by(network, self._has_clicks), torch.zeros((), device=device)
            seen = (-network.position_bias * lower).masked_fill(is_empty, -torch.inf)
            for head, grade in enumerate(self._grades(network)):
                each = own(scores[:, 0, head], scores[:, 1:, head], log_weights)
                if most_shown:
                    others = scores[:, -most_shown:, head]
                    each = each + losses.sampled_softmax(scores[:, 0, head], others, seen)
                total = total + (each * (grades >= grade)).mean()
            return total

        return loss

    @cached_property
    def _has_clicks(self) -> bool:
        return bool((self.training.grades == Grade.CLICK).any())

    def _grades(self, network: Reranker) -> tuple[Grade, ...]:
        has_click_head = self._has_clicks and network.click_output is not None
        return (*network.grades, Grade.CLICK) if has_click_head else network.grades

    @torch.no_grad()
    def blend(self, network: Reranker) -> None:
        """Mixes a pre-trained `network` with MUSE.0, in the shares that fit new pairs best."""
        rng = np.random.default_rng(0)
        batches = [self.loss(each, rng) for each in self.batches(network, rng)[:_BLENDING_BATCHES]]

        def loss_with(share: float) -> float:
            trial = copy.deepcopy(network).eval()
            trial.blend(share)
            return sum(float(loss(trial)) for loss in batches)

        network.blend(min(_BLENDS, key=loss_with))

    def held_out_ndcg(self, network: Reranker) -> float:
        return float(self._gains(network).mean())

    def judge(self, muse: Muse) -> tuple[str, dict[str, float]]:
        """The default ranker, and each ranker's NDCG on the validation pairs that were retrieved.

        These pairs have chosen the epoch and the head, so a reranker must lead the first tier by
        two standard errors, over enough of them for that to mean something.
        """
        if len(self.validation) < 2:
            return FIRST_TIER, {}
        by_network = {name: self._gains(network.eval()) for name, network in muse.rerankers.items()}
        # The first tier is judged by rank. By score its ties would cost it, and noise would win.
        first = -tensor(self.validation.first_ranks, self.ads.device).float()
        gains = {FIRST_TIER: _gains_of(first, self.validation)}
        gains |= {name: by_network[head.network][:, head.column] for name, head in HEADS.items()}
        ndcg = {name: round(float(each.mean()), 4) for name, each in gains.items()}
        best = max(reversed(HEADS), key=ndcg.__getitem__)
        lead = gains[best] - gains[FIRST_TIER]
        proven = len(lead) >= _FEWEST_TO_JUDGE and lead.mean() > 2 * lead.std() / len(lead) ** 0.5
        return (best if proven else FIRST_TIER), ndcg

    @torch.no_grad()
    def _gains(self, network: Reranker) -> Tensor:
        """[lists, heads]"""
        found = []
        for start in range(0, len(self.validation), 32):
            lists = self.validation[start : start + 32]
            heads = self._scores(lists)(network, False).unbind(dim=-1)
            found.append(torch.stack([_gains_of(scores, lists) for scores in heads], dim=1))
        return torch.cat(found)

    def _scores(self, lists: ListwiseExamples) -> Callable[[Reranker, bool], Tensor]:
        """Gives [lists, slots, heads] with the rank term, and with any click head if asked."""
        device, embedding = self.ads.device, torch.nn.functional.embedding
        distinct, places = (
            tensor(each, device) for each in np.unique(lists.ads, return_inverse=True)
        )
        ads, pairs = self.ads.index_select(0, distinct), tensor(lists.pairs, device).float()
        seekers, first_scores, first_ranks = (
            tensor(each, device) for each in (lists.seekers, lists.first_scores, lists.first_ranks)
        )

        def scores(network: Reranker, clicks: bool) -> Tensor:
            own = network.embed_seeker(seekers), embedding(places, network.embed_ad(ads))
            found, terms = network(*own, pairs, first_scores, clicks), network.rank_terms()
            terms = torch.cat([terms, terms[: found.shape[-1] - len(terms)]])
            return found + embedding(first_ranks, terms.T)

        return scores


def lists_per_stage(pairs: int) -> int:
    """It grows as the first tier's epochs do, so that more data also teaches the rerankers more."""
    return _LISTS * pairs // pairs_per_epoch(pairs)


def _promoted(grades: Array) -> Array:
    """Where a grade has too few pairs to learn from, the one below counts as it."""
    for grade in (Grade.APPLICATION, Grade.HIRE):
        if (grades >= grade).sum() < _FEWEST_TO_LEARN:
            grades = grades + (grades == grade - 1)
    return grades


def _indexed(muse: Muse, training_set: TrainingSet) -> tuple[TrainingSet, Segment]:
    """With the ads in a shard's order, so that a scan skips most of them."""
    tower, unused = Tower(muse, "ad"), np.empty((len(training_set.ads), 0, 0), np.float32)

    def embed(ads: Features, extra: dict[str, Array]) -> Embeddings:
        return Embeddings(tower.embed(ads, extra).vectors, unused[: len(ads)])

    vectors = in_batches(embed, training_set.ads, {}).vectors
    trim_heap()
    order = likeness_order(vectors)
    training_set, vectors = training_set.with_ads(order), vectors[order]
    embeddings = Embeddings(vectors, unused)
    return training_set, segment_of(training_set.ads, embeddings, training_set.filter_columns)


def _gains_of(scores: Tensor, lists: ListwiseExamples) -> Tensor:
    log_weights = tensor(lists.log_weights[:, 1:], scores.device)
    return losses.gains(losses.ranks(scores[:, 0], scores[:, 1:], log_weights))
