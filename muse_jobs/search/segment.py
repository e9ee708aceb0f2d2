"""Indexed ads: all the ad-side work, done once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from muse_jobs.arrays import Array, Floats, Integers
from muse_jobs.features.space import Features, FeatureSpace
from muse_jobs.search.eligibility import Openings, latitude_bands
from muse_jobs.tables.table import Table


class Embeddings(NamedTuple):
    """What a tower makes of some seekers or ads."""

    vectors: Floats
    """[rows, width], for MUSE.0."""
    layers: Floats
    """[rows, rerankers, embedding], for MUSE.1 and MUSE.2."""


@dataclass(frozen=True)
class Segment:
    """Immutable columns with one row an ad, in geographic order."""

    vectors: Floats
    layers: Floats
    facts: Array
    skills: csr_array
    words: csr_array
    tokens: csr_array
    openings: Openings

    def __len__(self) -> int:
        return len(self.vectors)

    def ad_ids(self, rows: Integers) -> Array:
        """As UTF-8 of a fixed width."""
        ids = self.openings.ids
        return ids.values.take(ids.codes.take(rows))


def geographic_order(ads: Table) -> Integers:
    return np.lexsort((ads.numbers("longitude"), latitude_bands(ads)))


def index_ads(ads: Table, space: FeatureSpace, embed: Callable[[Features], Embeddings]) -> Segment:
    ads = ads.take(geographic_order(ads).tolist())
    features = space.featurize(ads, "ad")
    return segment_of(features, embed(features), Openings.of(ads))


def segment_of(features: Features, embeddings: Embeddings, openings: Openings) -> Segment:
    """For ads that are already in geographic order."""
    bags = features.skills, features.words, features.tokens
    return Segment(*embeddings, features.facts, *bags, openings)
