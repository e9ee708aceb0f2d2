"""A trained model as it lies on disk.

- `manifest.json`: the id, signature, radius, default ranker, split and settings.
- `features.json`: vocabularies, the grid, the scalers, and each occupation's group and skills.
- `model_repository/`: the towers, the rerankers and any title encoder, as ONNX IR 10, opset 20.
  Each reranker has a twin that takes packed inputs; see `muse_jobs.model.packing`.
- `titles/`: with a taxonomy, its labels and the fitted matcher.
- `skills/`: the skill matcher, if the taxonomy has skills.
- `places.parquet`: the places.
- `lexicon/`: the ads' word counts, which keep BM25 the same in every shard.
- `rank_terms.npz`: what each first-tier rank adds to a reranker's score.
- `probes.npy`: 256 synthetic queries, which measure the scan and calibrate HNSW.
- `weights.npz`: with the tables in the towers' files, all that further training starts from.
- `measured/`: the model as it was before it learned from the pairs that were held out, which
  evaluation scores on them. It shares the matchers, places and lexicon. No server loads it.
"""

import json
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from muse_jobs.errors import FailedPreconditionError, InvalidInputError
from muse_jobs.features.featuriser import Featuriser
from muse_jobs.io.manifest import read_manifest
from muse_jobs.io.tables.settings import TrainingFile
from muse_jobs.model.packing import PACKED, packed_network
from muse_jobs.model.signature import (
    ANY_LENGTH,
    TITLE_ENCODER,
    UNSIGNED_COLUMNS,
    Network,
    Signature,
)
from muse_jobs.numeric.arrays import Floats
from muse_jobs.places.gazetteer import Gazetteer
from muse_jobs.schema.columns import day_from_number

KIND = "model"
REPOSITORY = "model_repository"
FEATURES_FILE = "features.json"
RANK_TERMS_FILE = "rank_terms.npz"
CALIBRATION_FILE = "probes.npy"
TITLES_FOLDER = "titles"
SKILLS_FOLDER = "skills"
LEXICON_FOLDER = "lexicon"
PLACES_FILE = "places.parquet"
TOKENIZER_FILE = "tokenizer.json"
WEIGHTS_FILE = "weights.npz"
MEASURED_FOLDER = "measured"


class Split(BaseModel, frozen=True):
    """Which events were kept from training, for a test."""

    by: Literal["dates", "weeks", "seekers"]
    threshold: float | None
    """Events whose key is at least this were held out; see `split_keys`."""
    training_pairs: int = 0

    @property
    def description(self) -> str:
        if not self.training_pairs:
            return "The model learned from ads alone."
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
    signature: Signature | None = None
    """Read `Model.signature`, which works one out for a model that stored none."""
    numbers: tuple[str, ...]
    pair_features: tuple[str, ...]
    """These two repeat the signature, for the releases that came before it."""
    radius_km: float | None
    uses_history: bool
    has_taxonomy: bool
    has_encoder: bool
    skill_matcher: str | None = None
    """Its id, if the model has one. Matchers with the same id find the same skills."""
    default_ranker: str
    validation: dict[str, float]
    """Each ranker's NDCG on the pairs that training held out."""
    split: Split
    settings: dict[str, Any]
    half_precision: bool = False
    """Of the rerankers' products. It leaves their inputs and outputs as they are."""
    has_packed_rerankers: bool = False
    tables: dict[str, TrainingFile] = {}
    """By the table's name. A model in format 1 has none."""
    mean_lengths: dict[str, float] | None = None
    """In words, of each field that BM25 reads. A model without them has no lexicon or places."""
    trained_at: datetime | None = None
    """In UTC. It is no part of the id. A model in format 1 has none."""
    last_day: date | None = None
    """Of the pairs that it learned from, if they have dates."""
    full_training_pairs: int = 0
    """How many it had when it was last trained from the start. The rest came in updates."""
    id_dropout: float = 0.0
    """Training fitted it to the ads' turnover, which an update's few days would understate."""
    usual_fit: float | None = None
    """How well ads fitted the seekers who chose them, on pairs that its first tier had not seen.
    `muse retrain` holds new events against it."""
    is_measured_stage: bool = False
    """Whether this is the `measured/` folder of another model."""


@dataclass(frozen=True)
class Model:
    folder: Path
    card: ModelCard

    @classmethod
    def open(cls, folder: Path) -> Self:
        model = cls(folder.resolve(), read_manifest(folder, KIND, ModelCard))
        if unsupported := model.signature.unsupported():
            raise InvalidInputError(
                f"{folder}: the model reads features that this release lacks "
                f"({', '.join(unsupported)}); upgrade muse-jobs"
            )
        return model

    def __reduce__(self) -> tuple[type[Self], tuple[Path, ModelCard]]:
        """A Ray worker reads the files for itself."""
        return type(self), (self.folder, self.card)

    @cached_property
    def served(self) -> "Model":
        """The model whose measured stage this is, or else this one."""
        return Model.open(self.folder.parent) if self.card.is_measured_stage else self

    @cached_property
    def measured_stage(self) -> "Model | None":
        folder = self.folder / MEASURED_FOLDER
        return Model.open(folder) if folder.is_dir() else None

    @cached_property
    def signature(self) -> Signature:
        card = self.card
        return card.signature or Signature.of(
            {"numbers": card.numbers} | UNSIGNED_COLUMNS,
            card.pair_features,
            width=sum(card.facets.values()),
            reranker_width=card.settings["reranker"]["embedding"],
            text_width=self._stored_featuriser()["text_width"],
            encoder_width=ANY_LENGTH if card.has_encoder else None,
        )

    @cached_property
    def featuriser(self) -> Featuriser:
        return Featuriser(columns=self.signature.columns, **self._stored_featuriser())

    def _stored_featuriser(self) -> dict[str, Any]:
        return json.loads((self.folder / FEATURES_FILE).read_bytes())

    @cached_property
    def rank_terms(self) -> dict[str, Floats]:
        """By reranker, [heads, CANDIDATES]: what each first-tier rank adds to a score."""
        with np.load(self.folder / RANK_TERMS_FILE) as terms:
            return dict(terms)

    @cached_property
    def calibration_queries(self) -> Floats:
        """Synthetic seekers' vectors, with which HNSW is shaped and its recall measured."""
        return np.load(self.folder / CALIBRATION_FILE)

    @property
    def can_search(self) -> bool:
        """Whether it has words and places, which a model in format 1 lacks."""
        return self.card.mean_lengths is not None

    def require_search(self, purpose: str) -> None:
        if not self.can_search:
            raise FailedPreconditionError(
                f"model {self.card.id} is from an earlier release and cannot {purpose}; "
                "rebuild it with `muse train`, and then its shards with `muse shard`"
            )

    def gazetteer(self) -> Gazetteer:
        self.require_search("find a place by its name")
        return self._gazetteer

    @cached_property
    def _gazetteer(self) -> Gazetteer:
        return Gazetteer(pl.read_parquet(self.served.folder / PLACES_FILE, glob=False))

    @property
    def repository(self) -> Path:
        return self.folder / REPOSITORY

    @property
    def networks(self) -> tuple[str, ...]:
        return tuple(self.signature.networks)

    @cached_property
    def triton_networks(self) -> dict[str, Network]:
        """All that the repository holds."""
        own = self.signature.networks
        packed = PACKED if self.card.has_packed_rerankers else {}
        return own | {twin: packed_network(own[name]) for name, twin in packed.items()}

    def network_name(self, network: str) -> str:
        """The name in Triton, where several models can be loaded side by side."""
        return f"{network}_{self.card.id}"

    def network_file(self, network: str) -> Path:
        if network == TITLE_ENCODER and self.card.is_measured_stage:
            return self.served.network_file(network)
        return self.repository / self.network_name(network) / "1" / "model.onnx"

    def config_file(self, network: str) -> Path:
        return self.repository / self.network_name(network) / "config.pbtxt"
