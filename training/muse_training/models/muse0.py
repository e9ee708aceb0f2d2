"""MUSE.0: two towers whose inner product is the sum of the facets' scores.

On parts of XING's and Decision's training data, mostly in small prototypes, these did not raise
recall@10 by more than a seed does: attention over past ads, by their likeness to the candidate;
three interests for one seeker; a second table for past ads, which learns what the same people
apply to; later pairs as history; a regression for recent demand; letter n-grams; a deeper seeker
tower; an L2 penalty on the tables; a longer average of the weights; less weight for frequent
applicants; and an SVD as the start of the categories' table. An ensemble gained up to .003 on
XING and .01 on Decision, but it multiplies the cost of training and the width of a vector.
"""

import torch
from torch import Tensor, nn

from muse_jobs.features.featuriser import Side
from muse_training.datasets.training_set import TrainingSet
from muse_training.models.adversary import Adversary
from muse_training.models.bags import BagFacet
from muse_training.models.facets.general import GeneralFacet
from muse_training.models.facets.geography import geography_facet
from muse_training.models.facets.skills import skills_facet
from muse_training.models.inputs import Inputs
from muse_training.settings import FirstTierSettings, Settings

_HISTORY_LENGTH = 3.0
_LEAST_ID_DROPOUT, _MOST_ID_DROPOUT = 0.3, 0.9


def build_facets(
    training_set: TrainingSet, settings: FirstTierSettings, seed: int
) -> dict[str, BagFacet | GeneralFacet]:
    """The facets that the data supports. The general one comes last, with the remaining width."""
    seekers, ads, width = training_set.seekers, training_set.ads, settings.width // 4
    facets: dict[str, BagFacet | GeneralFacet] = {}
    if training_set.featuriser.is_prior:  # It serves seekers unlike the few that it has seen.
        seekers = ads
    if seekers.skills.nnz and ads.skills.nnz:
        facets["skills"] = skills_facet(training_set, width, seed)
    if seekers.places.nnz and ads.places.nnz:
        facets["geography"] = geography_facet(training_set.featuriser.grid, width, seed)
    remaining = settings.width - len(facets) * width
    return facets | {"general": GeneralFacet(training_set, remaining, settings, seed)}


class HistoryMixer(nn.Module):
    """Blends a seeker's vector with the mean vector of their past ads.

    The mean of unlike ads is short. If it `rescales` that, a varied history is heard as clearly as
    a narrow one.
    """

    def __init__(self, width: int, rescales: bool) -> None:
        super().__init__()
        self.rescales = rescales
        self.transform = nn.Linear(width, width)
        self.gates = nn.Linear(1, 2 * width)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, vectors: Tensor, history: Tensor, past_ads: Tensor) -> Tensor:
        if self.rescales:
            squares = (history * history).cumsum(dim=1)[:, -1:]  # The same bits in every batch.
            history = _HISTORY_LENGTH * history / (squares + 1e-6).sqrt()
        own, past = torch.sigmoid(self.gates(torch.log1p(past_ads))).chunk(2, dim=1)
        mixed = 2 * own * vectors + past * (history + self.transform(history))
        return torch.where(past_ads > 0, mixed, vectors)


class FirstTier(nn.Module):
    def __init__(self, training_set: TrainingSet, settings: Settings) -> None:
        super().__init__()
        own = settings.first_tier
        facets = build_facets(training_set, own, settings.seed)
        self.widths = {name: facet.width for name, facet in facets.items()}
        self.facets = nn.ModuleDict(facets)
        self.history = HistoryMixer(own.width, rescales=not training_set.featuriser.is_prior)
        rows = len(training_set.featuriser.embedded_ids.terms) + 1
        self.id_embeddings = nn.Embedding(rows, self.widths["general"], padding_idx=0)
        nn.init.zeros_(self.id_embeddings.weight)
        usual = min(max(training_set.turnover, _LEAST_ID_DROPOUT), _MOST_ID_DROPOUT)
        self.id_dropout = usual if own.known_ad_dropout is None else own.known_ad_dropout
        self.adversary = Adversary(own.width) if settings.adversary else None

    def content(self, inputs: Inputs, side: Side) -> dict[str, Tensor]:
        """Each facet's vectors, from descriptions alone."""
        return {name: facet(inputs, side) for name, facet in self.facets.items()}

    def seeker_vectors(self, inputs: Inputs) -> Tensor:
        vectors = torch.cat(list(self.content(inputs, "seeker").values()), dim=1)
        return self.history(vectors, inputs["history"], inputs["past_ads"])

    def ad_vectors(self, inputs: Inputs) -> Tensor:
        rows = inputs["id_rows"][:, 0]
        if self.training:  # Most ads are new when served, so content must be able to stand alone.
            rows = rows * (torch.rand_like(rows, dtype=torch.float32) >= self.id_dropout)
        facets = self.content(inputs, "ad")
        facets["general"] = facets["general"] + self.id_embeddings(rows)
        return torch.cat(list(facets.values()), dim=1)
