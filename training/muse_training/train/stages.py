"""The order of training: each facet alone, the facets together, the rerankers, and a refit."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import Any

import numpy as np
import torch

from muse_jobs.model.folder import ModelCard
from muse_jobs.numeric.arrays import Integers
from muse_training.datasets.training_set import TrainingSet
from muse_training.models.muse import Muse
from muse_training.models.prior import prior_weights, set_weights, start_from_prior
from muse_training.settings import Settings, StageSettings
from muse_training.train.adversarial_debiasing import DebiasingTask
from muse_training.train.loop import Epoch, Stage, StageRun
from muse_training.train.muse0_objective import HeldOutNdcg, pairs_per_epoch
from muse_training.train.pair_fit import usual_fit
from muse_training.train.prior_tuning import Choices, leads
from muse_training.train.reranker_objective import SecondTierTask

Checkpoint = dict[str, Any]
"""Tensors and plain values, which `torch.load` reads with `weights_only`."""

_FACETS, _JOINT, _RERANKERS, _REFIT = 0, 1, 2, 6
_PRIOR_RANKER = "muse1"
_MANY_PAIRS = 75_000
_EPOCHS_OF_AN_UPDATE, _LISTS_OF_AN_UPDATE = 2, 2_000
_UPDATE_RATE = 0.5
"""A share of a full training's learning rate."""


class Lesson(StrEnum):
    """What a few pairs taught the prior."""

    NOTHING = "They were too few to improve on the prior, so it ranks as from the ads alone."
    WEIGHTS = "They tuned the prior's weights, and were too few to improve its towers."
    TOWERS = "They improved the prior's towers, and tuned its weights."


@dataclass(frozen=True)
class Trained:
    muse: Muse
    default_ranker: str
    validation: dict[str, float]
    lesson: Lesson | None = None
    """Set if the model started from the prior, and had some pairs."""
    usual_fit: float | None = None
    earlier: ModelCard | None = None
    """Set if it is an update of that model."""


def fit(
    training_set: TrainingSet,
    settings: Settings,
    *,
    device: torch.device | str = "cpu",
    resume: Checkpoint | None = None,
    after_epoch: Callable[[Epoch, Checkpoint], None] = lambda epoch, checkpoint: None,
) -> Trained:
    """Resumed from what `after_epoch` was given, it ends where an unbroken run would."""
    muse = Muse(training_set, settings).to(device := torch.device(device))
    reached, verdict = -1, ("", dict[str, float]())
    prior = None
    if training_set.featuriser.is_prior:
        start_from_prior(muse, training_set, settings.seed)
        prior = copy.deepcopy(muse)
    pair_fit = None
    if resume:
        muse.load_state_dict(resume["weights"])
        reached, verdict = resume["stage"], resume["verdict"]
        pair_fit = resume["fit"]

    def run(number: int, stage: Stage[Any]) -> None:
        if number < reached:
            return
        stage_run = StageRun(stage, (settings.seed, number))
        if resume and number == reached:
            stage_run.restore(resume["run"])
        for epoch in stage_run.epochs():
            position = {"stage": number, "verdict": verdict, "fit": pair_fit}
            after_epoch(epoch, position | {"weights": muse.state_dict(), "run": stage_run.state()})

    own, folds = settings.first_tier, training_set.folds
    task = DebiasingTask(training_set, folds.first_tier, own, device, settings.adversary)
    first_tier = partial(Stage, network=muse.first_tier, batches=task.batches, settings=own)
    validate = HeldOutNdcg(training_set, folds.reranker, device) if len(folds.reranker) else None
    joint = first_tier("MUSE.0", loss=task.joint_loss, epochs=own.epochs, validate=validate)
    if prior:
        if validate:
            run(_JOINT, joint)
        return _from_prior(prior, muse, training_set)
    run(_FACETS, first_tier("MUSE.0, each facet", loss=task.facet_loss, epochs=own.facet_epochs))
    run(_JOINT, joint)

    if reached < _REFIT:
        pair_fit = usual_fit(muse.first_tier, training_set, folds.reranker)
        second = SecondTierTask.build(muse, training_set, settings)
        pre_training, tuning = replace(second, training=second.pre_training), settings.reranker
        for tier, network in enumerate(muse.rerankers.values(), 1):
            number = _RERANKERS + 2 * (tier - 1)
            network.ignore(np.flatnonzero(~second.used_features))
            if len(pre_training.training) and reached <= number:
                quick = tuning.model_copy(update={"learning_rate": tuning.blind_learning_rate})
                name, batches = f"MUSE.{tier}, pre-train", partial(pre_training.batches, network)
                loss, epochs = pre_training.loss, tuning.blind_epochs
                run(number, Stage(name, network, batches, loss, epochs, quick))
                second.blend(network)
            stage = Stage(
                name=f"MUSE.{tier}",
                network=network,
                batches=partial(second.batches, network),
                loss=second.loss,
                epochs=tuning.epochs if len(second.training) else 0,
                settings=tuning,
                validate=second.held_out_ndcg if len(second.validation) else None,
            )
            run(number + 1, stage)
        verdict = second.judge(muse)

    # The held-out pairs are a fifth of the data, and often the newest. A few more epochs take them
    # in, and move the vectors too little to unsettle the rerankers.
    task = replace(task, rows=_rows_to_refit(training_set))
    refit = partial(first_tier, batches=task.batches, loss=task.joint_loss)
    run(_REFIT, refit("MUSE.0, all pairs", epochs=_epochs_for(task.rows, own.refit_epochs)))
    return Trained(muse.cpu().eval(), *verdict, usual_fit=pair_fit)


def fit_further(
    muse: Muse,
    training_set: TrainingSet,
    settings: Settings,
    device: torch.device,
    on_epoch: Callable[[Epoch], None],
) -> None:
    """Updates a trained `muse`, in the order of a full training's last stages.

    The rerankers go first, on pairs that the first tier has not seen, as they will in serving. So
    they are never more than one update behind it. The first tier then learns from every fold.
    """
    muse.to(device)
    own, folds, stages = settings.first_tier, training_set.folds, list[Stage[Any]]()
    if len(folds.reranker):
        changes = {"blind_epochs": 0, "max_lists": _LISTS_OF_AN_UPDATE, "patience": 1}
        tuning = _gentler(settings.reranker).model_copy(update=changes)
        tuned = settings.model_copy(update={"reranker": tuning})
        second = SecondTierTask.build(muse, training_set, tuned)
        if len(second.training) and len(second.validation):
            for tier, network in enumerate(muse.rerankers.values(), 1):
                name, batches = f"MUSE.{tier}, new pairs", partial(second.batches, network)
                epochs, validate = min(tuning.epochs, _EPOCHS_OF_AN_UPDATE), second.held_out_ndcg
                stages.append(Stage(name, network, batches, second.loss, epochs, tuning, validate))
    rows = np.sort(np.concatenate([*vars(folds).values()]))
    task = DebiasingTask(training_set, rows, own, device, settings.adversary)
    learning = task.batches, task.joint_loss, _epochs_for(rows, _EPOCHS_OF_AN_UPDATE), _gentler(own)
    stages.append(Stage("MUSE.0, new pairs", muse.first_tier, *learning))
    for number, stage in enumerate(stages, _REFIT + 1):
        for epoch in StageRun(stage, (settings.seed, number)).epochs():
            on_epoch(epoch)
    muse.cpu().eval()


def _epochs_for(rows: Integers, epochs: int) -> int:
    return epochs if len(rows) <= _MANY_PAIRS else -(-epochs // 2)


def _gentler(settings: StageSettings) -> StageSettings:
    return settings.model_copy(update={"learning_rate": settings.learning_rate * _UPDATE_RATE})


def _rows_to_refit(training_set: TrainingSet) -> Integers:
    """As many as an epoch takes: the held-out pairs, and then the latest of the others."""
    folds, pairs = training_set.folds, training_set.pairs
    latest = folds.first_tier[np.argsort(-pairs.days[folds.first_tier], kind="stable")]
    rows = np.concatenate([folds.validation, folds.reranker, latest])
    return np.sort(rows[: pairs_per_epoch(len(pairs))])


def _from_prior(prior: Muse, trained: Muse, training_set: TrainingSet) -> Trained:
    """Tuned weights, and then the `trained` towers, replace the prior's only if they lead it."""
    muse, weights, validation, lesson = prior, prior_weights(training_set), {}, None
    if len(rows := np.arange(len(training_set.pairs))):
        choices = Choices.of(prior, training_set, rows)
        tuned = choices.tuned(weights, trusts_towers=False)
        lesson = Lesson.NOTHING
        if leads(choices.gains(tuned), choices.gains(weights)):
            weights = tuned
            lesson = Lesson.WEIGHTS
    if len(training_set.folds.reranker):
        held_out = np.setdiff1d(rows, training_set.folds.first_tier)
        before, after = (Choices.of(each, training_set, held_out) for each in (prior, trained))
        gains, other = before.gains(weights), after.tuned(weights, trusts_towers=True)
        as_tuned = before.gains(before.tuned(weights, trusts_towers=False))
        with_towers = after.gains(other)
        if leads(with_towers, max(gains, as_tuned, key=np.mean)):
            muse, weights, gains = trained, other, with_towers
            lesson = Lesson.TOWERS
        validation = {_PRIOR_RANKER: round(float(gains.mean()), 4)}
    set_weights(muse, weights)
    return Trained(muse.cpu().eval(), _PRIOR_RANKER, validation, lesson)
