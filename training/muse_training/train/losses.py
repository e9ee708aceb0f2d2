"""The triplet, sampled softmax and binary losses, for one positive against many negatives.

Each takes `positive` [pairs], `negatives` [pairs, ads] and `log_weights` [pairs, ads], and returns
[pairs]. A weight says how many ads a sampled negative stands for; -inf rules it out.
"""

import torch
from torch import Tensor, nn


def triplet(positive: Tensor, negatives: Tensor, log_weights: Tensor, margin: float) -> Tensor:
    """The paper's hinge, as its expectation over a negative drawn uniformly."""
    return _weighted_mean(torch.relu(margin - positive[:, None] + negatives), log_weights)


def sampled_softmax(positive: Tensor, negatives: Tensor, log_weights: Tensor) -> Tensor:
    """The weights are the logQ correction for sampling by popularity (Bengio and Senécal, 2008)."""
    logits = torch.cat([positive[:, None], negatives + log_weights], dim=1)
    return -torch.log_softmax(logits, dim=1)[:, 0]


def binary(positive: Tensor, negatives: Tensor, log_weights: Tensor) -> Tensor:
    """Binary cross-entropy, with the negatives together weighing as much as the positive."""
    softplus = nn.functional.softplus
    return softplus(-positive) + _weighted_mean(softplus(negatives), log_weights)


def only_hardest(negatives: Tensor, log_weights: Tensor, count: int) -> Tensor:
    """Rules out all but the `count` negatives with the best scores."""
    scores = negatives.detach().masked_fill(log_weights.isinf(), -torch.inf)
    if scores.shape[1] <= count:
        return log_weights
    return log_weights.masked_fill(scores < scores.topk(count).values[:, -1:], -torch.inf)


def ranks(positive: Tensor, negatives: Tensor, log_weights: Tensor) -> Tensor:
    """Where the positive stands, from 1. A tie costs half a place."""
    ahead = (torch.sign(negatives - positive[:, None]) + 1) / 2
    return 1 + (ahead * log_weights.exp()).sum(dim=1)


def gains(ranks: Tensor) -> Tensor:
    """The NDCG of a list with one relevant ad."""
    return 1 / torch.log2(1 + ranks)


def _weighted_mean(values: Tensor, log_weights: Tensor) -> Tensor:
    weights = log_weights.exp()
    return (values * weights).sum(dim=1) / weights.sum(dim=1).clamp(min=1e-9)
