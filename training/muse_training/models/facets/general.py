"""The general facet, which reads every column."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from muse_jobs.features.featuriser import BAGS, Side
from muse_jobs.numeric.arrays import Floats
from muse_training.datasets.training_set import TrainingSet
from muse_training.models.bags import BagEmbedding, random_table, sampled, svd_table
from muse_training.models.inputs import Inputs, filled_like
from muse_training.settings import FirstTierSettings

SIDES: tuple[Side, Side] = ("seeker", "ad")
_STARTING_LENGTHS = {"words": 1.5, "places": 0.1}
_AXES_GAIN = 1.3


class TextProjection(nn.Module):
    """A projection of the encoder's vectors for both sides. It starts as their principal axes."""

    def __init__(self, embeddings: Floats, width: int) -> None:
        super().__init__()
        given = embeddings[embeddings.any(axis=1)]
        mean = given.mean(axis=0)
        axes = svd_table([csr_array(given[:20_000] - mean)], width, 0)
        self.mean, self.axes = nn.Buffer(torch.tensor(mean)), nn.Parameter(torch.tensor(axes))

    def forward(self, text_embeddings: Tensor) -> Tensor:
        given = text_embeddings.abs().sum(dim=1, keepdim=True) > 0
        return (text_embeddings - self.mean) * given @ self.axes


class GeneralFacet(nn.Module):
    """Bags go through tables that both sides share, and then through an MLP for each side.

    By default the seekers' MLP reads only their numbers. Given the bags too, it learns individual
    seekers by their combinations of terms, and ranks new ones worse.
    """

    def __init__(
        self, training_set: TrainingSet, width: int, settings: FirstTierSettings, seed: int
    ) -> None:
        super().__init__()
        self.width = width
        seekers, ads, rng = training_set.seekers, training_set.ads, np.random.default_rng(seed)
        self.bags = nn.ModuleList()
        for name in BAGS:
            sides = seekers.bags[name], ads.bags[name]
            is_open_ended = name == "words" and training_set.featuriser.is_prior
            if not (is_open_ended or any(side.nnz for side in sides)):
                continue
            frozen = name == "skills" or (name == "words" and not settings.learn_words)
            terms = sides[0].shape[1]
            if frozen:
                table = svd_table(sampled(sides), width, seed)
            else:
                table = random_table(terms, width, rng)
                if name == "words" and not is_open_ended:
                    table = _along(svd_table(sampled(sides), width, seed), table)
                table *= _STARTING_LENGTHS.get(name, 1.0)
            self.bags.append(
                BagEmbedding(name, table, learned=not frozen, dropout=settings.term_dropout)
            )
        self.text = None
        if training_set.featuriser.text_width:
            embeddings = np.vstack([seekers.text_embeddings, ads.text_embeddings])
            self.text = TextProjection(embeddings, width)
        numbers = ads.numbers.shape[1]
        self.deep = {"seeker": settings.deep_seekers, "ad": True}
        self.numbers = nn.ModuleDict({side: nn.Linear(numbers, width) for side in SIDES})
        self.mlps = nn.ModuleDict()
        for side in SIDES:
            self.mlps[side] = _mlp(width if self.deep[side] else numbers, settings.hidden, width)
        self.dropout = nn.Dropout(settings.dropout)
        with torch.no_grad():
            for parameter in self.numbers.parameters():
                parameter.mul_(0.2)

    def forward(self, inputs: Inputs, side: Side) -> Tensor:
        summed = self.numbers[side](inputs["numbers"])
        for bag in self.bags:
            summed = summed + bag(inputs)
        if self.text:
            summed = summed + self.text(inputs["text_embeddings"])
        summed = self.dropout(summed)
        vectors = summed + self.mlps[side](summed if self.deep[side] else inputs["numbers"])
        if side == "ad":
            return vectors
        # A constant coordinate lets an ad carry a bias that is the same for every seeker.
        return torch.cat([vectors[:, :-1], filled_like(vectors[:, -1:], 1.0)], dim=1)


def _along(axes: Floats, random: Floats) -> Floats:
    """Common words start on the SVD's axes, where they do not disturb each other. A rare word has
    little there, so its random row makes up the length, and it still matches itself.
    """
    left = (1 - (axes * axes).sum(axis=1, keepdims=True)).clip(0)
    return _AXES_GAIN * axes + np.sqrt(left) * random


def _mlp(inputs: int, hidden: int, width: int) -> nn.Module:
    last = nn.Linear(hidden, width)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), last)
