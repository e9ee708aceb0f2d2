"""Compares training on a device with training on the CPU.

Dropout draws differ by device, so two runs never end alike. One step with dropout off is compared
closely, and whole runs loosely.
"""

import copy
import time
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from muse_training.datasets.training_set import TrainingSet
from muse_training.models.inputs import device_of
from muse_training.models.muse import Muse
from muse_training.settings import Settings
from muse_training.train.adversarial_debiasing import DebiasingTask
from muse_training.train.loop import Epoch
from muse_training.train.reranker_objective import SecondTierTask
from muse_training.train.stages import Checkpoint, Trained, fit

_GRADIENT_TOLERANCE = 1e-3
_NDCG_TOLERANCE = 0.03
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Run:
    trained: Trained
    seconds: float
    epoch_seconds: dict[str, float]
    """The quickest epoch of each stage, because the first one includes the set-up."""


@dataclass(frozen=True)
class TrainingCheck:
    run: Run
    cpu_run: Run
    gradient_difference: float
    """The largest relative error of any loss's gradient, in the Euclidean norm."""

    @property
    def passed(self) -> bool:
        own, cpu = self.run.trained.validation, self.cpu_run.trained.validation
        learned = all(own.get(name, 0) >= ndcg - _NDCG_TOLERANCE for name, ndcg in cpu.items())
        return learned and self.gradient_difference <= _GRADIENT_TOLERANCE


def check_training(
    training_set: TrainingSet, settings: Settings, device: torch.device
) -> TrainingCheck:
    with threadpool_limits(1, "blas"):  # As in a Ray Train worker.
        cpu_run = _timed_fit(training_set, settings, _CPU)
        muse = cpu_run.trained.muse
        # This comes first so that the timed run does not include starting CUDA.
        difference = _gradient_difference(muse, training_set, settings, device)
        return TrainingCheck(_timed_fit(training_set, settings, device), cpu_run, difference)


def table_of(check: TrainingCheck) -> str:
    own, cpu = check.run, check.cpu_run
    rows = [
        *(
            (f"{stage}: s an epoch", f"{seconds:.2f}", f"{cpu.epoch_seconds[stage]:.2f}")
            for stage, seconds in own.epoch_seconds.items()
            if stage in cpu.epoch_seconds
        ),
        ("whole run: s", f"{own.seconds:.1f}", f"{cpu.seconds:.1f}"),
        *(
            (f"{name}: NDCG", f"{own.trained.validation.get(name, np.nan):.4f}", f"{ndcg:.4f}")
            for name, ndcg in cpu.trained.validation.items()
        ),
    ]
    lines = [f"{label:<32}{one:>8}{other:>8}" for label, one, other in [("", "GPU", "CPU"), *rows]]
    verdict = "" if check.passed else "  FAILED"
    return "\n".join([*lines, f"gradients differ by {check.gradient_difference:.1e}{verdict}"])


def _timed_fit(training_set: TrainingSet, settings: Settings, device: torch.device) -> Run:
    times = defaultdict(list)
    start = last = time.perf_counter()

    def note(epoch: Epoch, _: Checkpoint) -> None:
        nonlocal last
        times[epoch.stage].append(time.perf_counter() - last)
        last = time.perf_counter()

    trained = fit(training_set, settings, device=device, after_epoch=note)
    quickest = {stage: min(each) for stage, each in times.items() if len(each) > 1}
    return Run(trained, time.perf_counter() - start, quickest)


def _gradient_difference(
    muse: Muse, training_set: TrainingSet, settings: Settings, device: torch.device
) -> float:
    few = settings.reranker.model_copy(update={"max_lists": 256, "blind_epochs": 0})
    first = DebiasingTask(
        training_set, training_set.folds.first_tier, settings.first_tier, device, settings.adversary
    )
    second = SecondTierTask.build(muse, training_set, settings.model_copy(update={"reranker": few}))
    found, expected = (
        _gradients(copy.deepcopy(muse).to(each), first, second) for each in (device, _CPU)
    )
    shares = [
        (one - other).norm() / other.norm().clamp(min=1e-12)
        for one, other in zip(found, expected, strict=True)
    ]
    return float(torch.stack(shares).max())


def _gradients(muse: Muse, first: DebiasingTask, second: SecondTierTask) -> list[Tensor]:
    """The gradient of each loss on one batch."""
    rng, second = np.random.default_rng(0), replace(second, ads=second.ads.to(device_of(muse)))
    first = replace(first, device=device_of(muse))
    batch = first.batches(rng)[0]
    losses = [loss(batch, rng)(muse.first_tier) for loss in (first.facet_loss, first.joint_loss)]
    for network in muse.rerankers.values():
        losses += [second.loss(own, rng)(network) for own in second.batches(network, rng)[:1]]
    weights = [weight for weight in muse.parameters() if weight.requires_grad]
    gradients = (torch.autograd.grad(loss, weights, materialize_grads=True) for loss in losses)
    return [torch.cat([each.flatten() for each in own]).cpu() for own in gradients]
