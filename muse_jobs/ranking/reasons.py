"""Reasons for a match: the facets' shares of its first-tier score, and the criteria that it meets.

Criteria are judged on the records as written, with the skills inferred for a side that lists none.
Pair features would not do: they drop rare values, add default skills and round to float32. The
`Reasons` message documents each field.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np

from muse_jobs.features.categories import category_key, category_keys, first_spellings
from muse_jobs.features.geography import EARTH_RADIUS_KM, positions
from muse_jobs.features.inferred_skills import INFERRED_SKILLS
from muse_jobs.index.encoder import Encoder
from muse_jobs.numeric.arrays import Doubles, Floats
from muse_jobs.schema.table import Table


class Verdict(StrEnum):
    MET = "MET"
    MISSED = "MISSED"
    UNKNOWN = "UNKNOWN"

    @classmethod
    def of(cls, holds: bool) -> "Verdict":
        return cls.MET if holds else cls.MISSED


@dataclass(frozen=True)
class Distance:
    verdict: Verdict
    km: float | None
    max_km: float | None
    remote: bool

    @classmethod
    def of(cls, km: float | None, max_km: float | None, remote: bool) -> Self:
        return cls(Verdict.MET if remote else _at_most(km, max_km), km, max_km, remote)


@dataclass(frozen=True)
class Wage:
    verdict: Verdict
    offered: float | None
    wanted: float | None

    @classmethod
    def of(cls, offered: float | None, wanted: float | None) -> Self:
        return cls(_at_most(wanted, offered), offered, wanted)


@dataclass(frozen=True)
class Contract:
    verdict: Verdict
    offered: str | None
    wanted: list[str]

    @classmethod
    def of(cls, offered: str | None, wanted: Sequence[str]) -> Self:
        spellings, verdict = first_spellings(wanted), Verdict.UNKNOWN
        if offered and wanted:
            verdict = Verdict.of(category_key(offered) in spellings)
        return cls(verdict, offered, list(spellings.values()))


@dataclass(frozen=True)
class Requirements:
    verdict: Verdict
    asked: list[str]
    in_common: list[str]
    lacking: list[str]
    ad_inferred: bool
    seeker_inferred: bool

    @classmethod
    def of(
        cls,
        asked: Sequence[str],
        listed: Sequence[str],
        ad_inferred: bool = False,
        seeker_inferred: bool = False,
    ) -> Self:
        asked, held = list(first_spellings(asked).values()), category_keys(listed)
        if not (asked and held):
            return cls(Verdict.UNKNOWN, asked, [], [], ad_inferred, seeker_inferred)
        in_common = [item for item in asked if category_key(item) in held]
        lacking = [item for item in asked if category_key(item) not in held]
        return cls(Verdict.of(not lacking), asked, in_common, lacking, ad_inferred, seeker_inferred)


@dataclass(frozen=True)
class Reasons:
    first_tier_score: float
    facet_scores: dict[str, float]
    distance: Distance
    wage: Wage
    skills: Requirements
    contract: Contract
    licences: Requirements


@dataclass(frozen=True)
class Explainer:
    encoder: Encoder
    facets: Mapping[str, int]
    """The model card's."""

    def explain(self, seekers: Table, vectors: Floats, ads: Table) -> list[Reasons]:
        """One row a pair in each argument. `vectors` are those of the seekers' queries."""
        if not ads.size:
            return []
        coder = self.encoder.occupation_coder
        seekers, ads = coder.with_skills(self.encoder.located(seekers)), self.encoder.completed(ads)
        inferred = (map(bool, side.lists(INFERRED_SKILLS)) for side in (ads, seekers))
        km, max_km = _known(_kilometres(seekers, ads)), _known(seekers.numbers("max_distance_km"))
        columns = (
            self._facet_scores(vectors, ads),
            map(Distance.of, km, max_km, (ads.numbers("remote") == 1).tolist()),
            map(Wage.of, _known(ads.numbers("wage")), _known(seekers.numbers("wage"))),
            map(Requirements.of, ads.lists("skills"), seekers.lists("skills"), *inferred),
            map(Contract.of, ads.texts("contract"), seekers.lists("contracts")),
            map(Requirements.of, ads.lists("licences"), seekers.lists("licences")),
        )
        return [Reasons(math.fsum(row[0].values()), *row) for row in zip(*columns, strict=True)]

    def _facet_scores(self, vectors: Floats, ads: Table) -> list[dict[str, float]]:
        embedded = self.encoder.embed_ads(self.encoder.featuriser.featurise(ads, "ad"))
        products = embedded.vectors.astype(np.float64) * vectors
        starts = np.cumsum([0, *self.facets.values()])[:-1]
        scores = np.add.reduceat(products, starts, axis=1)
        return [dict(zip(self.facets, row, strict=True)) for row in scores.tolist()]


def _at_most(value: float | None, limit: float | None) -> Verdict:
    return Verdict.UNKNOWN if value is None or limit is None else Verdict.of(value <= limit)


def _known(numbers: Doubles) -> Iterator[float | None]:
    return (None if math.isnan(number) else number for number in numbers.tolist())


def _kilometres(seekers: Table, ads: Table) -> Doubles:
    """Computed from chords, because an arc cosine can put a place 10 cm from itself."""
    here, there = (
        positions(table.numbers("latitude"), table.numbers("longitude")) for table in (seekers, ads)
    )
    chords = np.linalg.norm([here - there, here + there], axis=2)
    return 2 * EARTH_RADIUS_KM * np.arctan2(*chords)
