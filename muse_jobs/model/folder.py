"""A trained model as it lies on disk."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel

from muse_jobs.errors import InvalidInputError
from muse_jobs.features.featuriser import NUMBERS, Featuriser
from muse_jobs.features.pairs import PAIR_FEATURES
from muse_jobs.io.manifest import read_manifest
from muse_jobs.io.tables.settings import TrainingFile
from muse_jobs.numeric.arrays import Floats
from muse_jobs.schema.columns import day_from_number

KIND = "model"
REPOSITORY = "model_repository"
FEATURES_FILE = "features.json"
RANK_TERMS_FILE = "rank_terms.npz"
PROBES_FILE = "probes.npy"
TITLES_FOLDER = "titles"
TOKENIZER_FILE = "tokenizer.json"

TITLE_ENCODER = "title_encoder"
SEEKER_TOWER = "seeker_tower"
AD_TOWER = "ad_tower"
RERANKERS = ("muse1", "muse2")
"""In the order of the towers' `reranker_embeddings`."""


class Split(BaseModel, frozen=True):
    """Which events were kept from training, for a test."""

    by: Literal["dates", "weeks", "seekers"]
    threshold: float | None
    """Events whose key is at least this were held out; see `split_keys`."""
    training_pairs: int = 0

    @property
    def description(self) -> str:
        trained = f"The model trained on {self.training_pairs:,} pairs"
        if self.threshold is None:
            return f"{trained}, with none held out."
        if self.by == "dates":
            return f"{trained} dated before {day_from_number(int(self.threshold))}."
        return f"{trained}, with random {self.by} held out."


class ModelCard(BaseModel, frozen=True):
    """The content of a model's manifest."""

    id: str
    facets: dict[str, int]
    """The width of each facet, in their order in a vector."""
    numbers: tuple[str, ...]
    pair_features: tuple[str, ...]
    radius_km: float | None
    uses_history: bool
    has_taxonomy: bool
    has_encoder: bool
    default_ranker: str
    validation: dict[str, float]
    """Each ranker's NDCG on the pairs that training held out."""
    split: Split
    settings: dict[str, Any]
    half_precision: bool = False
    """Of the rerankers' products. Inputs and outputs are always float32."""
    tables: dict[str, TrainingFile] = {}
    """By the table's name. A model in format 1 has none."""


@dataclass(frozen=True)
class Model:
    folder: Path
    card: ModelCard

    @classmethod
    def open(cls, folder: Path) -> Self:
        card = read_manifest(folder, KIND, ModelCard)
        if (card.numbers, card.pair_features) != (NUMBERS, PAIR_FEATURES):
            raise InvalidInputError(f"{folder}: the model reads features that this release lacks")
        return cls(folder.resolve(), card)

    @cached_property
    def featuriser(self) -> Featuriser:
        return Featuriser.model_validate_json((self.folder / FEATURES_FILE).read_bytes())

    @cached_property
    def rank_terms(self) -> dict[str, Floats]:
        """By reranker, [heads, CANDIDATES]: what each first-tier rank adds to a score."""
        with np.load(self.folder / RANK_TERMS_FILE) as terms:
            return dict(terms)

    @cached_property
    def probes(self) -> Floats:
        """Vectors like seekers', with which a graph is shaped and its recall measured."""
        return np.load(self.folder / PROBES_FILE)

    @property
    def repository(self) -> Path:
        return self.folder / REPOSITORY

    @property
    def networks(self) -> tuple[str, ...]:
        return SEEKER_TOWER, AD_TOWER, *RERANKERS, *[TITLE_ENCODER] * self.card.has_encoder

    def network_name(self, network: str) -> str:
        return network_name(network, self.card.id)

    def network_file(self, network: str) -> Path:
        return self.repository / self.network_name(network) / "1" / "model.onnx"


def network_name(network: str, model_id: str) -> str:
    """The name in Triton, where several models can be loaded side by side."""
    return f"{network}_{model_id}"
