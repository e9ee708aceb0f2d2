"""Some pairs and some more ads, as the tensors of the two towers."""

from typing import NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from muse_jobs.features.history import Histories
from muse_jobs.numeric.arrays import Integers
from muse_training.datasets.training_set import TrainingSet
from muse_training.models.inputs import Inputs, tensor, tower_tensors


class TwoTowers(Protocol):
    def seeker_vectors(self, inputs: Inputs) -> Tensor: ...

    def ad_vectors(self, inputs: Inputs) -> Tensor: ...


class TowerBatch(NamedTuple):
    """Each ad goes through its tower once, however often it is named."""

    seekers: Inputs
    ads: Inputs
    wanted: Tensor
    """Rows of `ads`: each pair's own, then the others."""
    past_ads: Tensor
    past_offsets: Tensor
    past_weights: Tensor

    @classmethod
    def of(
        cls,
        training_set: TrainingSet,
        rows: Integers,
        histories: Histories,
        other_ads: Integers,
        device: torch.device,
    ) -> Self:
        pairs, past = training_set.pairs[rows], histories.weights
        named = np.concatenate([pairs.ads, other_ads, past.indices])
        distinct, places = np.unique(named, return_inverse=True)
        seekers = tower_tensors(training_set.seekers[pairs.seekers], device)
        seekers["past_ads"] = tensor(histories.lengths[:, None], device)
        wanted, past_ads = tensor(places, device).split([len(named) - past.nnz, past.nnz])
        offsets = tensor(past.indptr[:-1].astype(np.int64), device)
        ads = tower_tensors(training_set.ads[distinct], device)
        return cls(seekers, ads, wanted, past_ads, offsets, tensor(past.data, device))

    def embed(self, network: TwoTowers) -> tuple[Tensor, Tensor]:
        """The seekers' vectors, and those of the ads that are wanted."""
        ads = network.ad_vectors(self.ads)
        history = torch.nn.functional.embedding_bag(
            self.past_ads, ads, self.past_offsets, mode="sum", per_sample_weights=self.past_weights
        )
        seekers = network.seeker_vectors(self.seekers | {"history": history})
        return seekers, ads.index_select(0, self.wanted)
