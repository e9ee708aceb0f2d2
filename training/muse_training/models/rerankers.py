"""MUSE.1 and MUSE.2: an MLP over both embeddings, their product and the pair features."""

import numpy as np
import torch
from torch import Tensor, nn

from muse_jobs.features.featuriser import NUMBERS, Side
from muse_jobs.features.pairs import PAIR_FEATURES
from muse_jobs.index.searcher import CANDIDATES
from muse_jobs.numeric.arrays import Integers
from muse_training.settings import Settings

_RANK_KNOTS = 8
_SCORE_SCALE = 4.0
_TOP_HEAD_HIDDEN = 8


class Embedder(nn.Module):
    """From one side's description, which is MUSE.0's vector and then the numbers.

    By default it skips the vector. The rerankers' pairs are few and recent, and with it they learn
    the passing fashions of those weeks. Under an adversary the seeker's reads the vector alone, and
    so can give away no more than that does.
    """

    def __init__(self, side: Side, settings: Settings) -> None:
        super().__init__()
        width = settings.first_tier.width
        start, stop = 0 if settings.reranker.read_vectors else width, width + 2 * len(NUMBERS)
        if side == "seeker" and settings.adversary:
            start, stop = 0, width
        self.read = slice(start, stop)
        linear = nn.Linear(stop - start, settings.reranker.embedding)
        self.reranker_embeddings = nn.Sequential(nn.Dropout(0.2), linear, nn.Tanh())

    def forward(self, descriptions: Tensor) -> Tensor:
        return self.reranker_embeddings(descriptions[:, self.read])


class Reranker(nn.Module):
    """The representation that the heads share. Every head starts out equal to the first tier."""

    def __init__(self, settings: Settings, outputs: int, heads: int) -> None:
        super().__init__()
        own = settings.reranker
        embedding, hidden, pairs = own.embedding, own.hidden, len(PAIR_FEATURES) + 1
        self.embed_seeker, self.embed_ad = Embedder("seeker", settings), Embedder("ad", settings)
        self.from_seeker = nn.Linear(embedding, hidden)
        self.from_ad = nn.Parameter(torch.randn(embedding, hidden) * 0.3 / embedding**0.5)
        self.from_product = nn.Parameter(torch.randn(embedding, hidden) * 0.3 / embedding**0.5)
        self.from_pairs = nn.Linear(pairs, hidden, bias=False)
        self.output = _zeroed(nn.Linear(hidden, outputs))
        self.shortcut = _zeroed(nn.Linear(pairs, outputs, bias=False))
        self.rank_knots = nn.Parameter(torch.zeros(heads, _RANK_KNOTS))
        self.rank_basis = nn.Buffer(_rank_basis(), persistent=False)

    def forward(self, seeker: Tensor, ads: Tensor, pairs: Tensor, first_scores: Tensor) -> Tensor:
        """Scores [seekers, candidates, heads], before the rank term.

        Takes embeddings [seekers, embedding] and [seekers, candidates, embedding], pair features
        [seekers, candidates, features] and MUSE.0's scores [seekers, candidates].
        """
        # Laid out for ONNX Runtime, where each step is a pass over memory. The seeker is folded
        # into the weights, so that a layer is one product; narrow steps run along the candidates.
        first = first_scores[..., None] / _SCORE_SCALE
        inputs = torch.cat([ads, pairs, first, torch.ones_like(first)], dim=-1)
        weights = [
            self.from_ad + seeker[:, :, None] * self.from_product,
            self.from_pairs.weight.T.expand(seeker.shape[0], -1, -1),
            self.from_seeker(seeker)[:, None],
        ]
        hidden = torch.relu(inputs @ torch.cat(weights, dim=1))
        no_ads = self.from_ad.new_zeros(len(self.output.bias), len(self.from_ad))
        shortcut = torch.cat([no_ads, self.shortcut.weight, self.output.bias[:, None]], dim=1)
        outputs = self.output.weight @ hidden.mT + shortcut @ inputs.mT
        return (first_scores[:, None] + self.heads(outputs)).mT

    def heads(self, outputs: Tensor) -> Tensor:
        """From [seekers, outputs, candidates] to [seekers, heads, candidates]."""
        raise NotImplementedError

    @torch.no_grad()
    def ignore(self, features: Integers) -> None:
        """A pair feature that is always 0 in training would keep its random weights for serving."""
        self.from_pairs.weight[:, features.tolist()] = 0

    @torch.no_grad()
    def blend(self, share: float) -> None:
        """After learning blind to MUSE.0: score by `share` of that, and the rest by MUSE.0."""
        for parameter in (*self.output.parameters(), *self.shortcut.parameters()):
            parameter.mul_(share)
        self.from_pairs.weight[:, -1] = 0
        self.shortcut.weight[0, -1] = -share * _SCORE_SCALE

    def rank_terms(self) -> Tensor:
        """[heads, CANDIDATES]: piecewise linear in the logarithm of the first-tier rank."""
        return self.rank_knots @ self.rank_basis


class Muse1(Reranker):
    """One head, trained on hires."""

    learns_from_hires = (True,)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, outputs=1, heads=1)

    def heads(self, outputs: Tensor) -> Tensor:
        return outputs


class Muse2(Reranker):
    """An application head, a hire head, and a third head over both that predicts hires."""

    learns_from_hires = (False, True, True)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, outputs=2, heads=3)
        self.top_hidden = nn.Linear(2, _TOP_HEAD_HIDDEN)
        self.top_output = _zeroed(nn.Linear(_TOP_HEAD_HIDDEN, 1))

    def heads(self, outputs: Tensor) -> Tensor:
        # Hires are few, so their head learns only how they differ from applications.
        both = torch.cat([outputs[:, :1], outputs[:, :1] + outputs[:, 1:]], dim=1)
        hidden = torch.relu(_by_column(self.top_hidden, both))
        return torch.cat([both, both[:, 1:] + _by_column(self.top_output, hidden)], dim=1)


def _by_column(layer: nn.Linear, columns: Tensor) -> Tensor:
    return layer.weight @ columns + layer.bias[:, None]


def _zeroed(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _rank_basis() -> Tensor:
    places = np.log(np.arange(1, CANDIDATES + 1)) / np.log(CANDIDATES) * (_RANK_KNOTS - 1)
    hats = 1 - np.abs(places - np.arange(_RANK_KNOTS)[:, None])
    return torch.tensor(hats.clip(0), dtype=torch.float32)
