"""The three facets of MUSE.0. Each gives a seeker and an ad a vector, and shares no weights."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from muse_jobs.features.featuriser import Side
from muse_jobs.numeric.arrays import Floats
from muse_training.datasets.training_set import TrainingSet
from muse_training.models.bags import (
    BagEmbedding,
    Inputs,
    nearness_table,
    random_table,
    svd_table,
)
from muse_training.settings import FirstTierSettings

SIDES: tuple[Side, Side] = ("seeker", "ad")


class BagFacet(nn.Module):
    """Skills or geography: one table for both sides, and a learned matrix between them."""

    def __init__(self, bag: str, table: Floats) -> None:
        super().__init__()
        self.width = table.shape[1]
        self.embedding = BagEmbedding(bag, table)
        self.between = nn.Parameter(torch.eye(self.width))

    def forward(self, inputs: Inputs, side: Side) -> Tensor:
        vectors = self.embedding(inputs)
        return vectors @ self.between if side == "ad" else vectors


class TextEmbedding(nn.Module):
    """A projection of the encoder's vectors for both sides. It starts as their principal axes."""

    def __init__(self, training_set: TrainingSet, width: int) -> None:
        super().__init__()
        text_embeddings = np.vstack(
            [training_set.seekers.text_embeddings, training_set.ads.text_embeddings]
        )
        text_embeddings = text_embeddings[text_embeddings.any(axis=1)]
        mean = text_embeddings.mean(axis=0)
        self.mean = nn.Buffer(torch.tensor(mean))
        self.axes = nn.Parameter(
            torch.tensor(svd_table([csr_array(text_embeddings[:20_000] - mean)], width, 0))
        )

    def forward(self, text_embeddings: Tensor) -> Tensor:
        given = text_embeddings.abs().amax(dim=1, keepdim=True) > 0
        return (text_embeddings - self.mean) * given @ self.axes


class GeneralFacet(nn.Module):
    """Every field: bags through tables that both sides share, and an MLP for each side.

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
        for name in ("tokens", "words", "skills", "places"):
            sides = seekers.bags[name], ads.bags[name]
            if not any(side.nnz for side in sides):
                continue
            frozen = name == "skills" or (name == "words" and not settings.learn_words)
            terms = sides[0].shape[1]
            table = svd_table(sides, width, seed) if frozen else random_table(terms, width, rng)
            table *= 0.1 if name == "places" else 1.0
            self.bags.append(
                BagEmbedding(name, table, learned=not frozen, dropout=settings.term_dropout)
            )
        self.text_embeddings = (
            TextEmbedding(training_set, width) if training_set.featuriser.text_width else None
        )
        numbers = ads.numbers.shape[1]
        self.deep = {"seeker": settings.deep_seekers, "ad": True}
        self.numbers = nn.ModuleDict({side: nn.Linear(numbers, width) for side in SIDES})
        self.mlps = nn.ModuleDict(
            {
                side: _mlp(width if self.deep[side] else numbers, settings.hidden, width)
                for side in SIDES
            }
        )
        self.dropout = nn.Dropout(settings.dropout)
        with torch.no_grad():
            for parameter in self.numbers.parameters():
                parameter.mul_(0.2)

    def forward(self, inputs: Inputs, side: Side) -> Tensor:
        summed = self.numbers[side](inputs["numbers"])
        for bag in self.bags:
            summed = summed + bag(inputs)
        if self.text_embeddings:
            summed = summed + self.text_embeddings(inputs["meanings"])
        summed = self.dropout(summed)
        vectors = summed + self.mlps[side](summed if self.deep[side] else inputs["numbers"])
        if side == "ad":
            return vectors
        # A constant coordinate lets an ad carry an appeal that is the same for everyone.
        return nn.functional.pad(vectors[:, :-1], (0, 1), value=1.0)


def build_facets(
    training_set: TrainingSet, settings: FirstTierSettings, seed: int
) -> dict[str, BagFacet | GeneralFacet]:
    """The facets that the data supports. The general one comes last, with the remaining width."""
    seekers, ads, width = training_set.seekers, training_set.ads, settings.width // 4
    facets: dict[str, BagFacet | GeneralFacet] = {}
    if seekers.skills.nnz and ads.skills.nnz:
        facets["skills"] = BagFacet("skills", svd_table((seekers.skills, ads.skills), width, seed))
    if seekers.places.nnz and ads.places.nnz:
        facets["geography"] = BagFacet(
            "places", nearness_table(training_set.featuriser.grid, width, seed)
        )
    facets["general"] = GeneralFacet(
        training_set, settings.width - len(facets) * width, settings, seed
    )
    return facets


def _mlp(inputs: int, hidden: int, width: int) -> nn.Module:
    last = nn.Linear(hidden, width)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), last)
