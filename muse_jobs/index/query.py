"""One seeker, encoded, with the filter that their matches must pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from muse_jobs.features.bags import NO_TERMS, Terms
from muse_jobs.index.keywords import Keywords
from muse_jobs.numeric.arrays import Floats

CANDIDATES = 1_000
"""How many ads the first tier keeps."""
QUERY_BAGS = "skills", "past_words", "past_categorical", "words", "categorical"
"""The fields of a `Query` that are `Terms`."""


@dataclass(frozen=True)
class QueryFilter:
    """The `Filter` message of the contract, which documents each field."""

    max_distance_km: float | None = None
    regions: tuple[str, ...] = ()
    contracts: tuple[str, ...] = ()
    min_wage: float | None = None
    occupations: tuple[str, ...] = ()
    excluded_ad_ids: tuple[str, ...] = ()
    full_time: bool | None = None
    remote: bool | None = None
    published_since: str | None = None
    employers: tuple[str, ...] = ()
    excluded_employers: tuple[str, ...] = ()
    occupation_groups: tuple[str, ...] = ()
    max_experience_months: float | None = None
    max_education: float | None = None
    qualified_only: bool = False

    def excluding(self, ad_ids: Sequence[str]) -> "QueryFilter":
        return replace(self, excluded_ad_ids=(*self.excluded_ad_ids, *ad_ids)) if ad_ids else self

    def radius_km(self, fitted: float | None) -> float | None:
        """The caller's radius, else the model's. `None` is unlimited."""
        return fitted if self.max_distance_km is None else self.max_distance_km


@dataclass(frozen=True)
class Query:
    vector: Floats
    """[width]: the seeker's side of MUSE.0."""
    reranker_embeddings: Floats
    """[rerankers, embedding]: the seeker's side of each reranker."""
    dense: np.void
    skills: Terms
    past_words: Terms = NO_TERMS
    past_categorical: Terms = NO_TERMS
    filters: QueryFilter = QueryFilter()
    at: int | None = None
    """The day on which ads must be open. With `None`, dates are ignored."""
    far_regions: tuple[str, ...] = ()
    """The keys of the regions out of reach. No one shard can tell, so `RegionMap` fills it in."""
    cap: int = 0
    """The most candidates of one employer. 0 is any number."""
    caps_copies: bool = False
    """Whether `cap` counts the copies of a job instead."""
    keywords: Keywords | None = None
    words: Terms = NO_TERMS
    categorical: Terms = NO_TERMS
    """These two are the seeker's own, for a model that compares them with the ads'."""
    licences: tuple[str, ...] = ()
    """Their keys, if the filter needs them."""
    clicked_ad_ids: tuple[str, ...] = ()
    """Only the last cut reads these, so no shard server is sent them."""
    depth: int = CANDIDATES
    """How many candidates to find. A gateway asks less of a server that holds few of the best."""

    @property
    def position(self) -> list[float]:
        return self.dense["position"].tolist()
