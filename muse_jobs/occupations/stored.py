"""A matcher as it lies on disk, in the cache or inside a model."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import BaseModel

from muse_jobs.numeric.arrays import Array
from muse_jobs.occupations.cleaning import Cleaner
from muse_jobs.occupations.comparers import Comparer, Dense, Fuzzy, Learned
from muse_jobs.occupations.hybrid import Hybrid
from muse_jobs.occupations.labels import Labels
from muse_jobs.occupations.matcher import Calibration, Candidate, Matcher
from muse_jobs.occupations.methods import MatcherName
from muse_jobs.occupations.parsing import Parser
from muse_jobs.text.encoder import TextEncoder

CHOICES_FILE = "choices.json"
_CARD, _LABELS, _ARRAYS = "matcher.json", "labels.parquet", "comparer"


class MatcherCard(BaseModel, frozen=True):
    name: MatcherName
    calibration: Calibration
    cleaner: Cleaner
    parser: Parser | None = None


class Choices(BaseModel, frozen=True):
    """The user's threshold and corrections. Changing them needs no new fit."""

    threshold: float
    corrections: dict[str, Candidate | None]


def write_matcher(
    folder: Path, card: MatcherCard, labels: Labels, arrays: Mapping[str, Array]
) -> None:
    """`arrays` are the comparer's fields."""
    (folder / _CARD).write_text(card.model_dump_json(), encoding="utf-8")
    labels.table.write_parquet(folder / _LABELS)
    for name, array in arrays.items():
        np.save(folder / f"{_ARRAYS}.{name}.npy", array, allow_pickle=False)


def read_matcher(
    folder: Path, encoder: TextEncoder | None, choices: Choices | None = None
) -> Matcher:
    """Inside a model, the choices are in the folder."""
    choices = choices or Choices.model_validate_json((folder / CHOICES_FILE).read_bytes())
    card = MatcherCard.model_validate_json((folder / _CARD).read_bytes())
    labels = Labels(pl.read_parquet(folder / _LABELS, glob=False))
    arrays = {
        path.name.split(".")[1]: np.asarray(np.load(path, mmap_mode="r"))
        for path in folder.glob(f"{_ARRAYS}.*.npy")
    }
    comparer = comparer_of(card.name, labels, arrays, encoder if card.name.needs_encoder else None)
    return Matcher(
        card.cleaner,
        card.parser,
        labels,
        comparer,
        card.calibration,
        choices.threshold,
        choices.corrections,
    )


def comparer_of(
    name: MatcherName, labels: Labels, arrays: Mapping[str, Array], encoder: TextEncoder | None
) -> Comparer:
    if name is MatcherName.FUZZY:
        return Fuzzy(labels.table["text"].to_list())
    if name is MatcherName.DENSE:
        assert encoder is not None
        return Dense(encoder, **arrays)
    if encoder and "joint_table" in arrays:
        return Hybrid.of(encoder, labels, arrays)
    return Learned(encoder=encoder, **arrays)
