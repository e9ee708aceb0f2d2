"""The hashes of a model's training pairs, which evaluation needs and no server may hold.

They lie beside the model under its id, so that renaming the model or training another in its place
neither loses them nor mixes them up.
"""

from pathlib import Path

import numpy as np
import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.files import written_aside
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


def _beside(model: Model) -> Path:
    return model.folder.with_name(f"trained-pairs-{model.card.id}.npy")
