"""One stage of training: AdamW, averaged weights and early stopping, resumable after any epoch."""

import copy
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_jobs.numeric.arrays import Integers
from muse_training.settings import StageSettings

NetworkT = TypeVar("NetworkT", bound=nn.Module)
Loss = Callable[[NetworkT], Tensor]
"""Of one batch, whose tensors are on the device already."""

Bar = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
EPOCH_BAR = ContextVar[Bar]("epoch_bar", default=progress_bar)
"""What shows an epoch's steps. A worker on Ray has no terminal, and reports them instead."""

_BATCHES_AHEAD = 4
_LEAST_GAIN = 0.001
"""A smaller rise in the held-out score is kept, but does not prolong training."""


@dataclass(frozen=True)
class Stage(Generic[NetworkT]):
    name: str
    network: NetworkT
    batches: Callable[[np.random.Generator], list[Integers]]
    loss: Callable[[Integers, np.random.Generator], Loss[NetworkT]]
    """Does a batch's work on the host, which another thread runs ahead of the step."""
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


class _Objective(nn.Module):
    """`DistributedDataParallel` shares only the gradients of what `forward` computes."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, loss: Loss[Any]) -> Tensor:
        return loss(self.network)


class StageRun(Generic[NetworkT]):
    """Every worker of a process group runs the same stage on its share of the batches."""

    def __init__(self, stage: Stage[NetworkT], seed: tuple[int, ...]) -> None:
        self._stage, self._seed = stage, seed
        self._rank = distributed.get_rank() if distributed.is_initialized() else 0
        self._workers = distributed.get_world_size() if distributed.is_initialized() else 1
        self._objective: nn.Module = _Objective(stage.network)
        if self._workers > 1:
            self._objective = DistributedDataParallel(
                self._objective, broadcast_buffers=False, find_unused_parameters=True
            )
        self._optimiser = torch.optim.AdamW(
            [weight for weight in stage.network.parameters() if weight.requires_grad],
            lr=stage.settings.learning_rate,
            weight_decay=stage.settings.weight_decay,
            fused=True,
        )
        # A running mean over about the last epoch is steadier than the weights themselves.
        decay = max(0.0, 1 - 2 / max(len(self._batches(0)), 1))
        self._average = AveragedModel(
            stage.network, multi_avg_fn=get_ema_multi_avg_fn(decay)
        ).eval()
        self._average.update_parameters(stage.network)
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
                self._best, self._best_score = (
                    copy.deepcopy(self._average.module.state_dict()),
                    score,
                )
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

    def _batches(self, epoch: int) -> list[Integers]:
        """This worker's. Each takes as many, so the last step may repeat some."""
        batches = self._stage.batches(np.random.default_rng([*self._seed, epoch]))
        steps = range(0, len(batches), self._workers)
        return [batches[(first + self._rank) % len(batches)] for first in steps]

    def _train_epoch(self) -> float:
        stage, batches, losses = self._stage, self._batches(self._epoch), []
        rng = np.random.default_rng([*self._seed, self._epoch, 1 + self._rank])
        torch.manual_seed(rng.integers(2**62))
        stage.network.train()
        description = f"{stage.name}, epoch {self._epoch} of at most {stage.epochs}"
        with EPOCH_BAR.get()(description, len(batches)) as advance:
            for prepared in _ahead(stage, batches, rng):
                self._optimiser.zero_grad()
                (loss := self._objective(prepared)).backward()
                self._optimiser.step()
                self._average.update_parameters(stage.network)
                losses.append(loss.detach())  # Reading it now would make a GPU wait.
                advance(1)
        mean = float(torch.stack(losses).mean()) if losses else 0.0
        if not np.isfinite(mean):
            raise InvalidInputError(f"{stage.name} diverged; lower its learning_rate")
        return mean

    def _validate(self) -> float | None:
        """Every worker takes the first one's score, so that all of them stop together."""
        if self._stage.validate is None:
            return None
        average: Any = self._average.module
        verdict = [self._stage.validate(average) if self._rank == 0 else None]
        if self._workers > 1:
            distributed.broadcast_object_list(verdict)
        return verdict[0]


def _ahead(
    stage: Stage[NetworkT], batches: Sequence[Integers], rng: np.random.Generator
) -> Iterator[Loss[NetworkT]]:
    """One thread draws from `rng`, in order, so a run does not depend on its timing."""
    with ThreadPoolExecutor(1) as thread:
        coming = deque[Future[Loss[NetworkT]]]()
        for batch in batches:
            coming.append(thread.submit(stage.loss, batch, rng))
            if len(coming) > _BATCHES_AHEAD:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
