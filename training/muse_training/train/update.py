"""Updating a model: going on from its weights, with the pairs that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from scipy.sparse import eye_array

from muse_jobs.cli.progress import progress_bar
from muse_jobs.features.columns import TOWER_COLUMNS
from muse_jobs.features.featuriser import BAGS, Features, Featuriser
from muse_jobs.features.pairs import FROM_SCRATCH
from muse_jobs.model.folder import WEIGHTS_FILE, Model, ModelCard, Split
from muse_jobs.numeric.arrays import Array, Integers
from muse_training.datasets.featuriser_fitting import SideInformation
from muse_training.datasets.training_set import Folds, TrainingSet, prepare_training_set
from muse_training.datasets.window import Window
from muse_training.models.muse import Muse
from muse_training.settings import Settings
from muse_training.train.local import threads_here, training_threads
from muse_training.train.loop import Epoch
from muse_training.train.skill_cache import infer_for_training
from muse_training.train.stages import Trained, fit_further
from muse_training.train.weights import Weights, carry_weights, read_weights

_FEWEST_FOR_THE_RERANKERS = 600
_VALIDATION_SHARE = 0.3
_FEWEST_OF_THE_BEST_GRADE = 100


@dataclass(frozen=True)
class Start:
    """What an update needs of the earlier model."""

    card: ModelCard
    featuriser: Featuriser
    weights: Weights
    pair_hashes: Array

    @classmethod
    def of(cls, model: Model, pair_hashes: Array) -> Self | None:
        """`None` for the prior, and for a model whose inputs are not those of this release."""
        inputs = model.signature.columns, model.signature.pair_features
        if inputs != (TOWER_COLUMNS, FROM_SCRATCH) or not (model.folder / WEIGHTS_FILE).exists():
            return None
        return cls(model.card, model.featuriser, read_weights(model), pair_hashes)


def update(
    start: Start,
    window: Window,
    settings: Settings,
    side_information: SideInformation,
    on_epoch: Callable[[Epoch], None],
    *,
    tunes_rerankers: bool = False,
    gpu: bool = False,
) -> tuple[Trained, TrainingSet]:
    """The training set is the window's, but its split and hashes cover all that the model saw."""
    card = start.card
    data = {"prior_below": 0, "radius_km": card.radius_km or "unlimited"}
    own = settings.model_copy(update={"data": settings.data.model_copy(update=data)})
    side_information = replace(side_information, earlier=start.featuriser)
    split = Split(by=card.split.by, threshold=None)
    infer_for_training(side_information.coder, window.dataset)
    with progress_bar("Fitting features for the new pairs"):
        training_set = prepare_training_set(window.dataset, own, side_information, split)
    new, replayed = window.rows()
    folds = _folds(training_set, new, replayed, tunes_rerankers)
    with training_threads(threads_here()):
        muse = Muse(_with_the_bags_of(start, training_set), settings)
        carry_weights(start.weights, start.featuriser, muse, training_set.featuriser)
        muse.first_tier.id_dropout = card.id_dropout
        device = torch.device("cuda" if gpu else "cpu")
        fit_further(muse, replace(training_set, folds=folds), settings, device, on_epoch)
    hashes = np.concatenate([start.pair_hashes, np.sort(window.new)])
    pairs = card.split.training_pairs + len(window.new)
    split = split.model_copy(update={"training_pairs": pairs})
    trained = Trained(
        muse, card.default_ranker, card.validation, usual_fit=card.usual_fit, earlier=card
    )
    return trained, replace(training_set, split=split, pair_hashes=hashes)


def _with_the_bags_of(start: Start, training_set: TrainingSet) -> TrainingSet:
    """Only to build the network, whose facets and tables follow which bags the data fills.

    A window may lack a bag that the model reads, or fill one that waits for a full training.
    """
    facets = start.card.facets
    of_ads = {bag: any(f".{bag}.table" in name for name in start.weights) for bag in BAGS}
    of_seekers = of_ads | {"skills": "skills" in facets, "places": "geography" in facets}

    def filled(side: Features, wanted: dict[str, bool]) -> Features:
        changes: dict[str, Any] = {
            name: eye_array(*bag.shape, dtype=np.float32, format="csr") if wanted[name] else bag[:0]
            for name, bag in side.bags.items()
            if bool(bag.nnz) != wanted[name]
        }
        return replace(side, **changes)

    seekers, ads = filled(training_set.seekers, of_seekers), filled(training_set.ads, of_ads)
    return replace(training_set, seekers=seekers, ads=ads)


def _folds(
    training_set: TrainingSet, new: Integers, replayed: Integers, tunes_rerankers: bool
) -> Folds:
    """The rerankers wait if a grade is scarce among the new pairs. The next lower one would stand
    in for it, and a head that knows hires would learn to forget them.
    """
    grades = training_set.pairs.grades
    is_scarce = (grades[new] == grades.max()).sum() < _FEWEST_OF_THE_BEST_GRADE
    if not tunes_rerankers or len(new) < _FEWEST_FOR_THE_RERANKERS or is_scarce:
        return Folds(np.union1d(new, replayed), new[:0], new[:0])
    draws = np.random.default_rng(0).random(training_set.people.max() + 1)
    validates = draws[training_set.people[training_set.pairs.seekers[new]]] < _VALIDATION_SHARE
    return Folds(replayed, new[~validates], new[validates])
