"""What the rerankers minimise, and which ranker earns the default."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from muse_jobs.arrays import Integers
from muse_jobs.ranking.rankers import FIRST_TIER, HEADS
from muse_jobs.search.shard import CANDIDATES
from muse_training.data.market import Market
from muse_training.learning import losses
from muse_training.learning.lists import Lists, candidate_lists, index_market, rank_strata
from muse_training.networks.muse import Muse, Tower, device_of, tensor
from muse_training.networks.rerankers import Muse1, Muse2
from muse_training.settings import RerankerSettings, Settings

_FEWEST_HIRES_TO_LEARN = 50
_VALIDATION_LISTS = 2_500
_UNDATED_SHARE = 0.5


@dataclass(frozen=True)
class SecondTierTask:
    training: Lists
    validation: Lists
    """Whole lists, so that ranks are exact. Hires only, if there are enough."""
    ads: Tensor
    """[ads, inputs]: MUSE.0's vector, then the ad's numbers."""
    settings: RerankerSettings

    @classmethod
    def build(cls, muse: Muse, market: Market, settings: Settings) -> Self:
        own, rng = settings.reranker, np.random.default_rng(settings.seed)
        segment = index_market(Tower(muse, "ad").embed, market)
        rows = market.sample(market.roles.reranker, own.max_lists, rng)
        strata = rank_strata(own.negatives, top_heavy=own.hard_negatives)
        training = candidate_lists(muse, market, segment, rows, strata, _UNDATED_SHARE, rng)
        if training.hired.sum() < _FEWEST_HIRES_TO_LEARN:
            training = replace(training, hired=np.ones(len(training), np.bool_))
        rows = rng.permutation(market.of_interest(market.roles.validation))[:_VALIDATION_LISTS]
        every_rank = np.arange(CANDIDATES + 1)
        validation = candidate_lists(muse, market, segment, rows, every_rank, _UNDATED_SHARE, rng)
        ads = tensor(np.hstack([segment.vectors, market.ads.numbers]), device_of(muse))
        return cls(training, validation, ads, own)

    def batches(self, network: Muse1 | Muse2, rng: np.random.Generator) -> list[Integers]:
        usable = self.training.hired | (not all(network.learns_from_hires))
        rows, size = rng.permutation(np.flatnonzero(usable)), self.settings.batch_size
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def loss(self, network: Muse1 | Muse2, batch: Integers, _: np.random.Generator) -> Tensor:
        """A hire counts as an application too."""
        lists, device = self.training[batch], self.ads.device
        scores, log_weights = self._scores(network, lists), tensor(lists.log_weights[:, 1:], device)
        hired = tensor(lists.hired, device)
        loss = losses.sampled_softmax if self.settings.loss == "softmax" else losses.binary
        total = torch.zeros((), device=device)
        for head, hires_only in enumerate(network.learns_from_hires):
            each = loss(scores[:, 0, head], scores[:, 1:, head], log_weights)
            total = total + (each * hired if hires_only else each).mean()
        return total

    def held_out_ndcg(self, network: Muse1 | Muse2) -> float:
        return float(self._gains(network).mean())

    def judge(self, muse: Muse) -> tuple[str, dict[str, float]]:
        """The default ranker, and each ranker's NDCG on the validation pairs that were retrieved.

        Early stopping has seen these pairs, so a reranker must lead the first tier by more than
        the standard error of that lead.
        """
        if len(self.validation) < 2:
            return FIRST_TIER, {}
        by_network = {name: self._gains(network.eval()) for name, network in muse.rerankers.items()}
        first = tensor(self.validation.first_scores, self.ads.device)
        gains = {FIRST_TIER: _gains_of(first, self.validation)}
        gains |= {name: by_network[head.network][:, head.column] for name, head in HEADS.items()}
        ndcg = {name: round(float(each.mean()), 4) for name, each in gains.items()}
        best = max(reversed(HEADS), key=ndcg.__getitem__)
        lead = gains[best] - gains[FIRST_TIER]
        return (best if lead.mean() > lead.std() / len(lead) ** 0.5 else FIRST_TIER), ndcg

    @torch.no_grad()
    def _gains(self, network: Muse1 | Muse2) -> Tensor:
        """[lists, heads]"""
        found = []
        for start in range(0, len(self.validation), 32):
            lists = self.validation[start : start + 32]
            heads = self._scores(network, lists).unbind(dim=-1)
            found.append(torch.stack([_gains_of(scores, lists) for scores in heads], dim=1))
        return torch.cat(found)

    def _scores(self, network: Muse1 | Muse2, lists: Lists) -> Tensor:
        """[lists, slots, heads], with the rank term."""
        device, embedding = self.ads.device, torch.nn.functional.embedding
        distinct, places = np.unique(lists.ads, return_inverse=True)
        ads = network.embed_ad(self.ads[tensor(distinct, device)])
        scores = network(
            network.embed_seeker(tensor(lists.seekers, device)),
            embedding(tensor(places, device), ads),
            tensor(lists.pairs, device).float(),
            tensor(lists.first_scores, device),
        )
        return scores + embedding(tensor(lists.first_ranks, device), network.rank_terms().T)


def _gains_of(scores: Tensor, lists: Lists) -> Tensor:
    log_weights = tensor(lists.log_weights[:, 1:], scores.device)
    return losses.gains(losses.ranks(scores[:, 0], scores[:, 1:], log_weights))
