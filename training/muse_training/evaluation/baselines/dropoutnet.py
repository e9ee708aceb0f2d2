"""DropoutNet (Volkovs, Yu and Poutanen, 2017).

Towers over content and a factorisation's latent vectors learn to reproduce that factorisation's
scores, while the latent input is dropped at random. The factorisation is a truncated SVD. A
seeker's latent vector is the mean of their past ads', which is the paper's "user transform".
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor, nn

from muse_jobs.features.featuriser import BAGS, Features
from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.ranking.rankers import FirstTier
from muse_training.datasets.training_set import TrainingSet
from muse_training.evaluation.baselines.baseline import Baseline, Towers
from muse_training.models.bags import BagEmbedding, random_table, svd_table
from muse_training.models.inputs import Inputs, tensors, tower_tensors
from muse_training.settings import StageSettings
from muse_training.train.loop import Epoch, Loss, Stage, StageRun
from muse_training.train.muse0_objective import HeldOutNdcg

_RANKS = (32, 128)
_HIDDEN, _WIDTH = 256, 128
_LATENT_DROPOUT = 0.5
_RANDOM_ADS = 256
_PAIRS_PER_EPOCH = 50_000
_MANY_ADS = 100_000
_SETTINGS = StageSettings(epochs=20, patience=2, weight_decay=0.01)
_CPU = torch.device("cpu")


class _Tower(nn.Module):
    def __init__(self, side: Features, rank: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.bags = nn.ModuleList(
            BagEmbedding(name, random_table(side.bags[name].shape[1], _HIDDEN, rng))
            for name in BAGS
        )
        self.dense = nn.Linear(side.numbers.shape[1] + rank, _HIDDEN)
        self.rest = nn.Sequential(
            nn.Tanh(), nn.Linear(_HIDDEN, _HIDDEN), nn.Tanh(), nn.Linear(_HIDDEN, _WIDTH)
        )

    def forward(self, inputs: Inputs, latent: Tensor) -> Tensor:
        dense = self.dense(torch.cat([inputs["numbers"], latent], dim=1))
        return self.rest(sum((bag(inputs) for bag in self.bags), dense))


class DropoutNet(nn.Module):
    """An ad's vector ends with its latent one, so that a history's mean vector carries theirs."""

    def __init__(
        self, training_set: TrainingSet, ad_latents: Floats, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.rank = ad_latents.shape[1]
        self.seeker, self.ad = (
            _Tower(side, self.rank, rng) for side in (training_set.seekers, training_set.ads)
        )
        rows = len(training_set.featuriser.embedded_ids.terms) + 1
        latents = np.zeros((rows, self.rank), np.float32)
        latents[training_set.ads.id_rows] = ad_latents
        latents[0] = 0
        self.latents = nn.Buffer(torch.from_numpy(latents))

    def seeker_vectors(self, inputs: Inputs) -> Tensor:
        latent = nn.functional.normalize(inputs["history"][:, -self.rank :], eps=1e-6)
        return nn.functional.pad(self.seeker(inputs, self._dropped(latent)), (0, self.rank))

    def ad_vectors(self, inputs: Inputs) -> Tensor:
        latent = self.latents[inputs["id_rows"][:, 0]]
        return torch.cat([self.ad(inputs, self._dropped(latent)), latent], dim=1)

    def _dropped(self, latent: Tensor) -> Tensor:
        return latent * (torch.rand(len(latent), 1) >= _LATENT_DROPOUT) if self.training else latent


def fit_dropoutnet(training_set: TrainingSet, rng: np.random.Generator) -> Baseline:
    """The validation pairs choose the factorisation's rank and the epochs, then join a last fit."""
    folds = training_set.folds
    validate = HeldOutNdcg(training_set, training_set.of_interest(folds.validation), _CPU)
    learned = np.concatenate([folds.first_tier, folds.reranker])
    tried = {
        (rank, epoch.number): epoch.ndcg or 0.0
        for rank in _RANKS
        for epoch in _train(training_set, learned, rank, _SETTINGS.epochs, validate, rng)[1]
    }
    rank, epochs = max(tried, key=tried.__getitem__)
    best, _ = _train(training_set, np.arange(len(training_set.pairs)), rank, epochs, None, rng)
    best.eval()

    @torch.no_grad()
    def describe(tower: str, inputs: Mapping[str, Array]) -> Floats:
        return getattr(best, tower)(tensors(inputs, _CPU)).numpy()

    towers = Towers(
        partial(describe, "seeker_vectors"), partial(describe, "ad_vectors"), _WIDTH + best.rank
    )
    return Baseline("dropoutnet", towers, FirstTier(), {"rank": rank, "epochs": epochs})


def _train(
    training_set: TrainingSet,
    learned: Integers,
    rank: int,
    epochs: int,
    validate: HeldOutNdcg | None,
    rng: np.random.Generator,
) -> tuple[DropoutNet, list[Epoch]]:
    seeker_latents, ad_latents = _factorise(training_set, learned, rank)
    seed = int(rng.integers(2**31))
    torch.manual_seed(seed)
    network = DropoutNet(training_set, ad_latents, rng)
    id_rows, id_latents = training_set.ads.id_rows, network.latents.numpy()

    def batches(rng: np.random.Generator) -> list[Integers]:
        rows = rng.permutation(learned)[:_PAIRS_PER_EPOCH]
        return np.array_split(rows, -(-len(rows) // _SETTINGS.batch_size))

    def loss(batch: Integers, rng: np.random.Generator) -> Loss[DropoutNet]:
        pairs = training_set.pairs[batch]
        ad_rows = np.append(pairs.ads, rng.integers(len(training_set.ads), size=_RANDOM_ADS))
        inputs = tower_tensors(training_set.seekers[pairs.seekers], _CPU)
        past = training_set.histories.weights[batch]
        by_id = past.data, id_rows[past.indices], past.indptr
        history = csr_array(by_id, (len(batch), len(id_latents))) @ id_latents
        inputs["history"] = torch.from_numpy(history)
        ads = tower_tensors(training_set.ads[ad_rows], _CPU)
        targets = torch.from_numpy(seeker_latents[pairs.seekers] @ ad_latents[ad_rows].T)
        return lambda network: nn.functional.mse_loss(
            network.seeker_vectors(inputs) @ network.ad_vectors(ads).T, targets
        )

    stage = Stage("DropoutNet", network, batches, loss, epochs, _SETTINGS, validate)
    return network, list(StageRun(stage, (seed,)).epochs())


def _factorise(training_set: TrainingSet, rows: Integers, rank: int) -> tuple[Floats, Floats]:
    """Seekers' vectors of unit length, and ads' scaled so that a training pair scores about 1."""
    pairs = training_set.pairs[rows]
    matrix = pairs.matrix(len(training_set.seekers), len(training_set.ads)).astype(np.float32)
    matrix = diags_array(1 / np.sqrt(matrix.sum(axis=1).clip(1))) @ matrix
    # An ad with no pair gets zeros anyway, and in a large market most ads have none.
    used = np.unique(pairs.ads) if len(training_set.ads) > _MANY_ADS else slice(None)
    ads = np.zeros((len(training_set.ads), rank), np.float32)
    ads[used] = svd_table([matrix[:, used]], rank, seed=0)
    seekers = (matrix @ ads).astype(np.float32)
    seekers /= np.linalg.norm(seekers, axis=1, keepdims=True) + 1e-3
    ads /= (seekers[pairs.seekers] * ads[pairs.ads]).sum(axis=1).mean()
    return seekers, ads
