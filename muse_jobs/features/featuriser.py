"""The fitted feature space: everything needed to turn a table into the towers' inputs."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationInfo, field_validator
from scipy.sparse import csr_array

from muse_jobs.features import terms
from muse_jobs.features.bags import Categories, Vocabulary, padded
from muse_jobs.features.categories import category_keys, first_spellings
from muse_jobs.features.dense import SetVocabularies, dense_features
from muse_jobs.features.geography import Grid
from muse_jobs.numeric.arrays import Array, Doubles, Floats, Integers
from muse_jobs.schema.stored_names import stored_name
from muse_jobs.schema.table import Table

Side = Literal["seeker", "ad"]
BAGS = ("tokens", "words", "skills", "places")

_LOGGED = ("wage", "experience_months", "max_distance_km")
NUMBERS = (*_LOGGED, "hours", "education", "latitude", "longitude", "age", "remote", "executive")


def raw_numbers(table: Table) -> Doubles:
    """[rows, NUMBERS], NaN where unknown."""
    numbers = np.stack([table.numbers(name) for name in NUMBERS], axis=1)
    numbers[:, : len(_LOGGED)] = np.log1p(numbers[:, : len(_LOGGED)])
    return numbers


class Scaler(BaseModel, frozen=True):
    means: list[float]
    scales: list[float]
    """One over the standard deviation; 0 for a column that training never saw vary."""

    def __call__(self, table: Table) -> Floats:
        """[rows, 2 * NUMBERS]: each standardised number, then whether it is known."""
        scales = np.array(self.scales)
        values = np.clip((raw_numbers(table) - self.means) * scales, -4, 4)
        known = ~np.isnan(values) & (scales > 0)
        return np.hstack([np.where(known, values, 0), known], dtype=np.float32)


@dataclass(frozen=True)
class Features:
    """One row for each of some seekers, or of some ads."""

    numbers: Floats
    text_embeddings: Floats
    """The encoder's vector of the title and text; zeros if there is none."""
    categorical: csr_array
    words: csr_array
    skills: csr_array
    places: csr_array
    known: Integers
    """The row of an ad's learned residual; 0 for a seeker and for an unknown ad."""
    dense: Array

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Integers | slice) -> "Features":
        return Features(**{name: column[rows] for name, column in vars(self).items()})

    @property
    def bags(self) -> dict[str, csr_array]:
        return dict(
            zip(BAGS, (self.categorical, self.words, self.skills, self.places), strict=True)
        )

    def tower_inputs(self) -> dict[str, Array]:
        """The tensors that both towers take, by their ONNX names."""
        inputs: dict[str, Array] = {"numbers": self.numbers, "meanings": self.text_embeddings}
        for name, bag in self.bags.items():
            inputs[f"{name}_ids"], inputs[f"{name}_weights"] = padded(bag)
        return inputs

    def ad_tower_inputs(self) -> dict[str, Array]:
        return self.tower_inputs() | {"known": self.known[:, None]}


class Featuriser(
    BaseModel,
    frozen=True,
    alias_generator=stored_name,
    validate_by_name=True,
    serialize_by_alias=True,
):
    categorical: Categories
    words: Vocabulary
    skills: Categories
    default_skills: dict[str, list[str]]
    """By the key of the occupation."""
    groups: dict[str, str]
    """By the key of the occupation: its group in the taxonomy."""
    text_width: int
    """Of the encoder's vectors, or 0 if the model reads none."""
    grid: Grid
    sets: SetVocabularies
    scalers: dict[Side, Scaler]
    known_ads: Vocabulary
    permanent_contracts: list[str]

    @field_validator("default_skills")
    @classmethod
    def _skills_by_key(cls, written: dict[str, list[str]]) -> dict[str, list[str]]:
        return terms.skills_by_key(written)

    @field_validator("groups")
    @classmethod
    def _groups_by_key(cls, written: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        """A model of format 1 learned `2512 Developers` as a name, though its key is a code."""
        categorical = (
            token.partition("=") for token in info.data.get("categorical", Categories()).terms
        )
        learned = [value for prefix, _, value in categorical if prefix == "occupation"]
        codes = category_keys(filter(terms.is_code, learned))
        names = {
            key: name
            for key, name in first_spellings(learned).items()
            if terms.is_code(key) and key not in codes
        }
        return names | terms.groups_by_key(written)

    def featurise(self, table: Table, side: Side) -> Features:
        dense = dense_features(table, self.sets, self.groups)
        known = [self.known_ads.index.get(ad_id or "", -1) + 1 for ad_id in table.texts("ad_id")]
        text_embeddings = np.zeros((table.size, self.text_width or 1), np.float32)
        for row, meaning in enumerate(table.columns.get("meaning", ()) if self.text_width else ()):
            if meaning is not None:
                text_embeddings[row] = meaning
        return Features(
            numbers=self.scalers[side](table),
            text_embeddings=text_embeddings,
            categorical=self.categorical.bags(
                terms.categorical(table, self.permanent_contracts, self.groups)
            ),
            words=self.words.bags(terms.words(table)),
            skills=self.skills.bags(terms.skills(table, self.default_skills)),
            places=self.grid.bags(dense["position"]),
            known=np.array(known, np.int64),
            dense=dense,
        )
