"""One seeker, encoded, with the filter that their matches must pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from muse_jobs.features.bags import NO_TERMS, Terms
from muse_jobs.numeric.arrays import Floats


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
