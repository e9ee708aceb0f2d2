"""Both tiers together, and the two towers as they are exported."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from muse_jobs.features.featuriser import Features, Side
from muse_jobs.index.segment import Embeddings
from muse_jobs.numeric.arrays import Array
from muse_training.datasets.training_set import TrainingSet
from muse_training.models.heads import Muse1, Muse2
from muse_training.models.inputs import Inputs, device_of, tensors, tower_tensors
from muse_training.models.muse0 import FirstTier
from muse_training.models.rerankers import Reranker
from muse_training.settings import Settings


class Muse(nn.Module):
    def __init__(self, training_set: TrainingSet, settings: Settings) -> None:
        super().__init__()
        torch.manual_seed(settings.seed)
        self.first_tier = FirstTier(training_set, settings)
        pairs = len(training_set.pair_features)
        self.muse1, self.muse2 = Muse1(settings, pairs), Muse2(settings, pairs)

    @property
    def rerankers(self) -> dict[str, Reranker]:
        return {"muse1": self.muse1, "muse2": self.muse2}


class Tower(nn.Module):
    """One side's MUSE.0 vectors and reranker embeddings: all that depends on that side alone."""

    def __init__(self, muse: Muse, side: Side) -> None:
        super().__init__()
        self.muse, self.side = muse, side

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        first_tier, rerankers = self.muse.first_tier, self.muse.rerankers.values()
        if self.side == "seeker":
            vectors = first_tier.seeker_vectors(inputs)
            embedders = [reranker.embed_seeker for reranker in rerankers]
        else:
            vectors = first_tier.ad_vectors(inputs)
            embedders = [reranker.embed_ad for reranker in rerankers]
        description = torch.cat([vectors, inputs["numbers"]], dim=1)
        return vectors, torch.stack([embed(description) for embed in embedders], dim=1)

    @torch.no_grad()
    def embed(self, features: Features, extra: Mapping[str, Array]) -> Embeddings:
        """As the exported tower would."""
        device = device_of(self)
        outputs = self.eval()(tower_tensors(features, device) | tensors(extra, device))
        return Embeddings(*(output.cpu().numpy() for output in outputs))
