"""MUSE.0: two towers whose inner product is the sum of the facets' scores."""

import torch
from torch import Tensor, nn

from muse_jobs.features.featuriser import Side
from muse_training.datasets.training_set import TrainingSet
from muse_training.models.adversary import Adversary
from muse_training.models.bags import Inputs
from muse_training.models.facets import build_facets
from muse_training.settings import FirstTierSettings


class HistoryMixer(nn.Module):
    """Blends a seeker's vector with the mean vector of their past ads."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.transform = nn.Linear(width, width)
        self.gates = nn.Linear(1, 2 * width)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, vectors: Tensor, history: Tensor, past_ads: Tensor) -> Tensor:
        own, past = torch.sigmoid(self.gates(torch.log1p(past_ads))).chunk(2, dim=1)
        mixed = 2 * own * vectors + past * (history + self.transform(history))
        return torch.where(past_ads > 0, mixed, vectors)


class FirstTier(nn.Module):
    def __init__(
        self, training_set: TrainingSet, settings: FirstTierSettings, seed: int, *, neutral: bool
    ) -> None:
        super().__init__()
        facets = build_facets(training_set, settings, seed)
        self.widths = {name: facet.width for name, facet in facets.items()}
        self.facets = nn.ModuleDict(facets)
        self.history = HistoryMixer(settings.width)
        known_ads = len(training_set.featuriser.known_ads.terms)
        self.residuals = nn.Embedding(known_ads + 1, self.widths["general"], padding_idx=0)
        nn.init.zeros_(self.residuals.weight)
        self.known_ad_dropout = settings.known_ad_dropout
        self.adversary = Adversary(settings.width) if neutral else None

    def content(self, inputs: Inputs, side: Side) -> dict[str, Tensor]:
        """Each facet's vectors, from descriptions alone."""
        return {name: facet(inputs, side) for name, facet in self.facets.items()}

    def seeker_vectors(self, inputs: Inputs) -> Tensor:
        vectors = torch.cat(list(self.content(inputs, "seeker").values()), dim=1)
        return self.history(vectors, inputs["history"], inputs["past_ads"])

    def ad_vectors(self, inputs: Inputs) -> Tensor:
        known = inputs["known"][:, 0]
        if self.training:  # Most ads are new when served, so content must be able to stand alone.
            known = known * (torch.rand_like(known, dtype=torch.float32) >= self.known_ad_dropout)
        facets = self.content(inputs, "ad")
        facets["general"] = facets["general"] + self.residuals(known)
        return torch.cat(list(facets.values()), dim=1)
