"""A trained model as it lies on disk."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from muse_jobs.arrays import Floats
from muse_jobs.features.space import FeatureSpace
from muse_jobs.model.manifest import read_manifest

KIND = "model"
REPOSITORY = "model_repository"
FEATURES_FILE = "features.json"
RANK_TERMS_FILE = "rank_terms.npz"
PROBES_FILE = "probes.npy"

SEEKER_TOWER = "seeker_tower"
AD_TOWER = "ad_tower"
RERANKERS = ("muse1", "muse2")
"""In the order of the towers' `layers`."""


class ModelCard(BaseModel, frozen=True):
    """The content of a model's manifest."""

    id: str
    facets: dict[str, int]
    """The width of each facet, in their order in a vector."""
    numbers: tuple[str, ...]
    pair_features: tuple[str, ...]
    radius_km: float | None
    uses_history: bool
    default_ranker: str
    validation: dict[str, float]
    """Each ranker's NDCG on the pairs that training held out."""
    settings: dict[str, Any]


@dataclass(frozen=True)
class Model:
    folder: Path
    card: ModelCard

    @classmethod
    def open(cls, folder: Path) -> Self:
        card = read_manifest(folder, KIND, ModelCard)
        return cls(folder.resolve(), card)

    @cached_property
    def space(self) -> FeatureSpace:
        return FeatureSpace.model_validate_json((self.folder / FEATURES_FILE).read_bytes())

    @cached_property
    def rank_terms(self) -> dict[str, Floats]:
        """By reranker, [heads, CANDIDATES]: what each first-tier rank adds to a score."""
        with np.load(self.folder / RANK_TERMS_FILE) as terms:
            return dict(terms)

    @cached_property
    def probes(self) -> Floats:
        """Typical seekers' vectors, with which a graph is shaped and its recall measured."""
        return np.load(self.folder / PROBES_FILE)

    @property
    def repository(self) -> Path:
        return self.folder / REPOSITORY

    def network_name(self, network: str) -> str:
        return network_name(network, self.card.id)


def network_name(network: str, model_id: str) -> str:
    """The name in Triton, where several models can be loaded side by side."""
    return f"{network}_{model_id}"
