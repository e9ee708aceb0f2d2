"""A skill matcher as it lies on disk, in the cache or inside a model."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from muse_jobs.numeric.arrays import Floats
from muse_jobs.skills.matcher import SkillMatcher, Weights
from muse_jobs.skills.signals import Meaning, Wording
from muse_jobs.text.encoder import TextEncoder

_WEIGHTS, _NAMES, _LABELS = "weights.json", "names.parquet", "labels.parquet"
_MEANING = "meaning"


def write_skill_matcher(
    folder: Path,
    names: pl.DataFrame,
    wording: Wording,
    meaning: Mapping[str, Floats],
    weights: Weights,
) -> None:
    """`names` has each `skill` and its `label`. `meaning` is empty if there is no encoder."""
    (folder / _WEIGHTS).write_text(weights.model_dump_json(), encoding="utf-8")
    names.write_parquet(folder / _NAMES)
    wording.table.write_parquet(folder / _LABELS)
    for name, array in meaning.items():
        np.save(folder / f"{_MEANING}.{name}.npy", array, allow_pickle=False)


def read_skill_matcher(folder: Path, encoder: TextEncoder | None) -> SkillMatcher:
    codes, names = pl.read_parquet(folder / _NAMES, glob=False)
    arrays = {
        path.name.split(".")[1]: np.asarray(np.load(path, mmap_mode="r"))
        for path in folder.glob(f"{_MEANING}.*.npy")
    }
    return SkillMatcher(
        codes.to_list(),
        names.to_list(),
        Wording(pl.read_parquet(folder / _LABELS, glob=False)),
        Meaning(encoder, **arrays) if encoder and arrays else None,
        Weights.model_validate_json((folder / _WEIGHTS).read_bytes()),
    )
