"""What MUSE.1 and MUSE.2 share: an MLP over both embeddings, their product and pair features."""

import numpy as np
import torch
from torch import Tensor, nn

from muse_jobs.features.columns import NUMBERS
from muse_jobs.features.featuriser import Side
from muse_jobs.index.query import CANDIDATES
from muse_jobs.numeric.arrays import Integers
from muse_training.datasets.pairs import Grade
from muse_training.models.inputs import filled_like
from muse_training.settings import Settings

_RANK_KNOTS = 8
_SCORE_SCALE = 4.0
_POSITION_BIAS = 1.0


class Embedder(nn.Module):
    """One side's reranker embedding, from its MUSE.0 vector followed by its numbers.

    By default it skips the vector: the rerankers' pairs are few and recent, and with it they learn
    what was popular in those weeks alone. With adversarial debiasing, the seeker's reads only the
    vector, so that it reveals no more than the vector does.
    """

    def __init__(self, side: Side, settings: Settings) -> None:
        super().__init__()
        width, numbers = settings.first_tier.width, 2 * len(NUMBERS)
        inputs = width + numbers if settings.reranker.read_vectors else numbers
        self.read = slice(-inputs, None)  # So a caller may leave out a vector that is not read.
        if side == "seeker" and settings.adversary:
            self.read, inputs = slice(width), width
        linear = nn.Linear(inputs, settings.reranker.embedding)
        self.layers = nn.Sequential(nn.Dropout(0.2), linear, nn.Tanh())

    def forward(self, descriptions: Tensor) -> Tensor:
        return self.layers(descriptions[:, self.read])


class Reranker(nn.Module):
    """The representation that the heads share. Every head starts out equal to the first tier."""

    grades: tuple[Grade, ...]
    """For each head, the lowest grade of pair that it learns from."""

    def __init__(self, settings: Settings, pair_features: int, outputs: int) -> None:
        super().__init__()
        own = settings.reranker
        embedding, hidden, pairs = own.embedding, own.hidden, pair_features + 1
        self.embed_seeker, self.embed_ad = Embedder("seeker", settings), Embedder("ad", settings)
        self.from_seeker = nn.Linear(embedding, hidden)
        self.from_ad = nn.Parameter(torch.randn(embedding, hidden) * 0.3 / embedding**0.5)
        self.from_product = nn.Parameter(torch.randn(embedding, hidden) * 0.3 / embedding**0.5)
        self.from_pairs = nn.Linear(pairs, hidden, bias=False)
        self.output = zeroed(nn.Linear(hidden, outputs))
        self.shortcut = zeroed(nn.Linear(pairs, outputs, bias=False))
        self.rank_knots = nn.Parameter(torch.zeros(len(self.grades), _RANK_KNOTS))
        self.rank_basis = nn.Buffer(_rank_basis(), persistent=False)
        self.click_output: nn.Linear | None = None
        # A seeker looks at a position with a chance of position ** -position_bias.
        self.position_bias = nn.Parameter(torch.tensor(_POSITION_BIAS))

    def forward(
        self, seeker: Tensor, ads: Tensor, pairs: Tensor, first_scores: Tensor, clicks: bool = False
    ) -> Tensor:
        """Scores [seekers, candidates, heads], before the rank term. `clicks` adds that head last.

        Takes embeddings [seekers, embedding] and [seekers, candidates, embedding], pair features
        [seekers, candidates, features] and MUSE.0's scores [seekers, candidates].
        """
        # Laid out for ONNX Runtime, where each step is a pass over memory. The seeker is folded
        # into the weights, so that a layer is one product; narrow steps run along the candidates.
        first = first_scores[..., None] / _SCORE_SCALE
        inputs = torch.cat([ads, pairs, first, filled_like(first, 1.0)], dim=-1)
        weights = [
            self.from_ad + seeker[:, :, None] * self.from_product,
            self.from_pairs.weight.T + filled_like(seeker[:, :1, None], 0.0),
            self.from_seeker(seeker)[:, None],
        ]
        hidden = torch.relu_(inputs @ torch.cat(weights, dim=1))
        if torch.compiler.is_exporting():
            no_ads = self.from_ad.new_zeros(len(self.output.bias), len(self.from_ad))
            shortcut = torch.cat([no_ads, self.shortcut.weight, self.output.bias[:, None]], dim=1)
            outputs = self.output.weight @ hidden.mT + shortcut @ inputs.mT
        else:  # The same, with gradients that are not transposed, which is far quicker in torch.
            outputs = (self.output(hidden) + self.shortcut(torch.cat([pairs, first], dim=-1))).mT
        scores = (first_scores[:, None] + self.heads(outputs)).mT
        if not (clicks and self.click_output):
            return scores
        own = self.click_output(torch.cat([hidden, pairs], dim=-1))
        return torch.cat([scores, scores[..., :1] + own], dim=-1)

    def heads(self, outputs: Tensor) -> Tensor:
        """From [seekers, outputs, candidates] to [seekers, heads, candidates]."""
        raise NotImplementedError

    @torch.no_grad()
    def ignore(self, features: Integers) -> None:
        """A pair feature that is always 0 in training would keep its random weights for serving."""
        self.from_pairs.weight[:, features.tolist()] = 0

    @torch.no_grad()
    def blend(self, share: float) -> None:
        """After pre-training: take `share` of the score from it, and the rest from MUSE.0."""
        for parameter in (*self.output.parameters(), *self.shortcut.parameters()):
            parameter.mul_(share)
        self.from_pairs.weight[:, -1] = 0
        self.shortcut.weight[0, -1] = -share * _SCORE_SCALE

    @torch.no_grad()
    def make_linear(self, weights: Tensor) -> None:
        """Before any training: every head becomes a weighted sum of the pair features and, by the
        last weight, of MUSE.0's score.
        """
        self.shortcut.weight[0] = weights
        self.shortcut.weight[0, -1] = (weights[-1] - 1) * _SCORE_SCALE

    def rank_terms(self) -> Tensor:
        """[heads, CANDIDATES]: piecewise linear in the logarithm of the first-tier rank."""
        return self.rank_knots @ self.rank_basis


def zeroed(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _rank_basis() -> Tensor:
    places = np.log(np.arange(1, CANDIDATES + 1)) / np.log(CANDIDATES) * (_RANK_KNOTS - 1)
    hats = 1 - np.abs(places - np.arange(_RANK_KNOTS)[:, None])
    return torch.tensor(hats.clip(0), dtype=torch.float32)
