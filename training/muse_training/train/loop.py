"""One stage of training: AdamW, averaged weights and early stopping, resumable after any epoch."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, distributed, nn

from muse_jobs.errors import InvalidInputError
from muse_jobs.numeric.arrays import Integers
from muse_training.settings import StageSettings

NetworkT = TypeVar("NetworkT", bound=nn.Module)

_LEAST_GAIN = 0.001
"""A smaller rise in the held-out score is kept, but does not prolong training."""


@dataclass(frozen=True)
class Stage(Generic[NetworkT]):
    name: str
    network: NetworkT
    batches: Callable[[np.random.Generator], list[Integers]]
    loss: Callable[[NetworkT, Integers, np.random.Generator], Tensor]
    epochs: int
    settings: StageSettings
    validate: Callable[[NetworkT], float] | None = None
    """Higher is better. Without it, every epoch runs and the last is kept."""


@dataclass(frozen=True)
class Epoch:
    stage: str
    number: int
    loss: float
    ndcg: float | None


class StageRun(Generic[NetworkT]):
    """Every worker of a process group runs the same stage on its share of the batches."""

    def __init__(self, stage: Stage[NetworkT], seed: tuple[int, ...]) -> None:
        self._stage, self._seed = stage, seed
        self._rank = distributed.get_rank() if distributed.is_initialized() else 0
        self._workers = distributed.get_world_size() if distributed.is_initialized() else 1
        self._weights = _learned(stage.network)
        self._optimiser = torch.optim.AdamW(
            self._weights,
            lr=stage.settings.learning_rate,
            weight_decay=stage.settings.weight_decay,
            fused=True,
        )
        # A running mean over about the last epoch is steadier than the weights themselves.
        self._average = copy.deepcopy(stage.network).eval()
        self._best = copy.deepcopy(stage.network.state_dict())
        self._best_score = self._validate()
        self._epoch = self._last_gain = 0

    def epochs(self) -> Iterator[Epoch]:
        """Trains, pausing after each epoch, and at the end leaves the best weights in place."""
        stage = self._stage
        while self._epoch < min(stage.epochs, self._last_gain + stage.settings.patience):
            self._epoch += 1
            loss, score = self._train_epoch(), self._validate()
            gain = np.inf if score is None or self._best_score is None else score - self._best_score
            if gain > 0:
                self._best, self._best_score = copy.deepcopy(self._average.state_dict()), score
            if gain > _LEAST_GAIN:
                self._last_gain = self._epoch
            yield Epoch(stage.name, self._epoch, loss, score)
        stage.network.load_state_dict(self._best)

    def state(self) -> dict[str, Any]:
        """All that `restore` needs besides the network's own weights."""
        return {
            "optimiser": self._optimiser.state_dict(),
            "average": self._average.state_dict(),
            "best": self._best,
            "position": (self._best_score, self._last_gain, self._epoch),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._optimiser.load_state_dict(state["optimiser"])
        self._average.load_state_dict(state["average"])
        self._best = state["best"]
        self._best_score, self._last_gain, self._epoch = state["position"]

    def _train_epoch(self) -> float:
        stage = self._stage
        batches = stage.batches(np.random.default_rng([*self._seed, self._epoch]))
        rng = np.random.default_rng([*self._seed, self._epoch, 1 + self._rank])
        torch.manual_seed(rng.integers(2**62))
        steps, total = -(-len(batches) // self._workers), 0.0
        averaged = _learned(self._average)
        stage.network.train()
        for step in range(steps):
            batch = batches[(step * self._workers + self._rank) % len(batches)]
            loss = stage.loss(stage.network, batch, rng)
            self._optimiser.zero_grad()
            loss.backward()
            if self._workers > 1:
                self._share_gradients()
            self._optimiser.step()
            total += loss.item()
            with torch.no_grad():
                for mean, weight in zip(averaged, self._weights, strict=True):
                    mean.lerp_(weight, min(1.0, 2 / steps))
        if not np.isfinite(total):
            raise InvalidInputError(f"{stage.name} diverged; lower its learning_rate")
        return total / max(steps, 1)

    def _share_gradients(self) -> None:
        for weight in self._weights:
            if weight.grad is None:
                weight.grad = torch.zeros_like(weight)
        gradients = [weight.grad for weight in self._weights if weight.grad is not None]
        flat = nn.utils.parameters_to_vector(gradients)
        distributed.all_reduce(flat)
        nn.utils.vector_to_parameters(flat / self._workers, gradients)

    def _validate(self) -> float | None:
        """Every worker takes the first one's score, so that all of them stop together."""
        if self._stage.validate is None:
            return None
        verdict = [self._stage.validate(self._average) if self._rank == 0 else None]
        if self._workers > 1:
            distributed.broadcast_object_list(verdict)
        return verdict[0]


def _learned(network: nn.Module) -> list[nn.Parameter]:
    return [weight for weight in network.parameters() if weight.requires_grad]
