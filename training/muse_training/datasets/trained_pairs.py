"""The hashes of a model's training pairs, which evaluation needs and no server may hold.

They lie beside the model under its id, so that renaming the model or training another in its place
neither loses them nor mixes them up. Those of its measured stage come first.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.files import written_aside
from muse_jobs.io.tables.events import interests
from muse_jobs.model.folder import Model
from muse_jobs.numeric.arrays import Array, Mask
from muse_training.datasets.splits import pair_hashes

INSIDE_FORMAT_1 = "trained_pairs.npy"


class UnknownPairsError(InvalidInputError):
    """A model's training pairs cannot be told from others."""


def keep_trained_pairs(model: Model, hashes: Array) -> None:
    with written_aside(_beside(model)) as draft:
        draft.touch(0o600)
        np.save(draft, hashes)


def read_trained_pairs(model: Model) -> Array:
    if model.card.is_measured_stage:
        return read_trained_pairs(model.served)[: model.card.split.training_pairs]
    inside = model.folder / INSIDE_FORMAT_1
    path = inside if inside.exists() else _beside(model)
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise UnknownPairsError(
            f"{path}: {getattr(error, 'strerror', None) or 'damaged'}; without it the model's "
            "training pairs cannot be left out, so copy it from beside the folder that "
            "`muse train` wrote"
        ) from error


def trained_on(model: Model, pairs: pl.DataFrame) -> Mask:
    return np.isin(pair_hashes(pairs), read_trained_pairs(model))


def stages_to_score(models: Sequence[Model], interactions: pl.DataFrame) -> list[Model]:
    """The models themselves, if some of the pairs are new to them all.

    Otherwise, one that has learned most of the pairs that were held out gives way to its measured
    stage, which has not.
    """
    if not any(model.measured_stage for model in models):
        return list(models)
    hashes = pair_hashes(interests(interactions))
    seen = [np.isin(hashes, read_trained_pairs(model)) for model in models]
    if not np.any(seen, axis=0).all():
        return list(models)
    stages = [model.measured_stage or model for model in models]
    held_out = ~np.any([np.isin(hashes, read_trained_pairs(each)) for each in stages], axis=0)
    return [
        stage if 2 * own[held_out].sum() > held_out.sum() else model
        for model, stage, own in zip(models, stages, seen, strict=True)
    ]


def stage_notes(models: Sequence[Model]) -> list[str]:
    """What a report must say of each of `stages_to_score` that is a measured stage."""
    return [
        f"model {model.served.card.id} went on to learn from the "
        f"{model.served.card.split.training_pairs - model.card.split.training_pairs:,} pairs that "
        "were held out, so it is scored on them as it was before that; later pairs would score "
        "the model that is served"
        for model in models
        if model.card.is_measured_stage
    ]


def _beside(model: Model) -> Path:
    return model.folder.with_name(f"trained-pairs-{model.card.id}.npy")
