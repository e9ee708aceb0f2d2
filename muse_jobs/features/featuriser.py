"""The featuriser: everything fitted that turns a table into the towers' inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationInfo, field_validator
from scipy.sparse import csr_array

from muse_jobs.features import terms
from muse_jobs.features.bags import Categories, Vocabulary, padded
from muse_jobs.features.categories import category_keys, first_spellings
from muse_jobs.features.columns import NUMBERS, Columns
from muse_jobs.features.dense import SetVocabularies, dense_features
from muse_jobs.features.geography import Grid
from muse_jobs.features.prior_words import prior_words
from muse_jobs.numeric.arrays import Array, Doubles, Floats, Integers
from muse_jobs.schema.stored_names import StoredRecord
from muse_jobs.schema.table import Table

Side = Literal["seeker", "ad"]
BAGS = ("categorical", "words", "skills", "places")
TEXT_EMBEDDING = "text_embedding"
"""The column that the occupation coder adds to a table, if a model reads text embeddings."""


def raw_numbers(table: Table, columns: Sequence[str]) -> Doubles:
    """[rows, columns], NaN where unknown."""
    numbers = [
        np.log1p(table.numbers(name)) if NUMBERS[name] else table.numbers(name) for name in columns
    ]
    return np.stack(numbers, axis=1)


class Scaler(BaseModel, frozen=True):
    means: list[float]
    scales: list[float]
    """One over the standard deviation; 0 for a column that training never saw vary."""

    def __call__(self, numbers: Doubles) -> Floats:
        """[rows, 2 * columns]: each standardised number, then whether each is known."""
        scales = np.array(self.scales)
        values = np.clip((numbers - self.means) * scales, -4, 4)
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
    id_rows: Integers
    """The row of an ad's id embedding; 0 for a seeker, and for an ad that has none."""
    dense: Array

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Integers | slice) -> "Features":
        return Features(**{name: column[rows] for name, column in vars(self).items()})

    @property
    def bags(self) -> dict[str, csr_array]:
        return {name: getattr(self, name) for name in BAGS}

    def fixed_width_inputs(self) -> dict[str, Array]:
        return {
            "numbers": self.numbers,
            "text_embeddings": self.text_embeddings,
            "id_rows": self.id_rows[:, None],
        }

    def tower_inputs(self) -> dict[str, Array]:
        """For an exported tower, which takes its bags padded."""
        inputs = self.fixed_width_inputs()
        for name, bag in self.bags.items():
            inputs[f"{name}_ids"], inputs[f"{name}_weights"] = padded(bag)
        return inputs


class Featuriser(StoredRecord, frozen=True):
    columns: Columns = Field(exclude=True)
    """The model's signature stores these."""
    categorical: Categories
    words: Vocabulary
    skills: Categories
    default_skills: dict[str, list[str]]
    """By the key of the occupation."""
    groups: dict[str, str]
    """By the key of the occupation: its group in the taxonomy."""
    text_width: int
    """The width of a text embedding, or 0 if the model reads none."""
    grid: Grid
    sets: SetVocabularies
    scalers: dict[Side, Scaler]
    embedded_ids: Vocabulary
    """The ads that have an id embedding."""
    permanent_contracts: list[str]
    is_prior: bool = False
    """Whether the model started from the prior, which reads words by `prior_words`."""
    usual_categories: dict[int, float] = Field(default_factory=dict)
    """By id: a little of the average ad, which the prior adds to each seeker's own features. One
    who says nothing then gets the market's usual kind of job."""

    @field_validator("default_skills")
    @classmethod
    def _skills_by_key(cls, written: dict[str, list[str]]) -> dict[str, list[str]]:
        return terms.skills_by_key(written)

    @field_validator("groups")
    @classmethod
    def _groups_by_key(cls, written: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        """A model of format 1 learned `2512 Developers` as a name, so it must not become a code."""
        vocabulary = info.data.get("categorical", Categories())
        features = (term.partition("=") for term in vocabulary.terms)
        learned = [value for prefix, _, value in features if prefix == "occupation"]
        codes = category_keys(filter(terms.is_code, learned))
        names = {
            key: name
            for key, name in first_spellings(learned).items()
            if terms.is_code(key) and key not in codes
        }
        return names | terms.groups_by_key(written)

    @cached_property
    def _usual_bag(self) -> csr_array:
        weights = np.zeros((1, self.categorical.width), np.float32)
        weights[0, [*self.usual_categories]] = [*self.usual_categories.values()]
        return csr_array(weights)

    def featurise(self, table: Table, side: Side) -> Features:
        categorical = terms.categorical(
            table, self.columns["categorical"], self.permanent_contracts, self.groups
        )
        words = (prior_words if self.is_prior else terms.words)(table, self.columns["words"])
        return self.with_bags(
            table,
            side,
            self.categorical.bags(categorical),
            self.words.bags(words),
            self.skills.bags(terms.skills(table, self.default_skills)),
        )

    def with_bags(
        self, table: Table, side: Side, categorical: csr_array, words: csr_array, skills: csr_array
    ) -> Features:
        """Computes the rest of a table's features. Fitting has made its bags already."""
        dense = dense_features(table, self.sets, self.groups)
        rows = [self.embedded_ids.index.get(ad_id or "", -1) + 1 for ad_id in table.texts("ad_id")]
        text_embeddings = np.zeros((table.size, self.text_width or 1), np.float32)
        for row, vector in enumerate(table.columns.get(TEXT_EMBEDDING, ())):
            if self.text_width and vector is not None:
                text_embeddings[row] = vector
        if side == "seeker" and self.usual_categories:
            categorical = categorical + self._usual_bag[np.zeros(table.size, np.int32)]
        return Features(
            numbers=self.scalers[side](raw_numbers(table, self.columns["numbers"])),
            text_embeddings=text_embeddings,
            categorical=categorical,
            words=words,
            skills=skills,
            places=self.grid.bags(dense["position"]),
            id_rows=np.array(rows, np.int64),
            dense=dense,
        )
