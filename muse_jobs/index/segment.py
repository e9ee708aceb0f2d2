"""Indexed ads: all the ad-side work, done once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from muse_jobs.features.featuriser import Features, FeatureSpace
from muse_jobs.index.filters import Labels, Openings, latitude_bands
from muse_jobs.index.quantisation import Sketch
from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.schema.table import Table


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
    sketch: Sketch
    sources: Labels | None = None
    """In a shard server, for each ad with no closing day: the source whose syncs keep it open."""

    def __len__(self) -> int:
        return len(self.vectors)

    def ad_ids(self, rows: Integers) -> Array:
        return self.openings.ids.texts(rows)


def geographic_order(ads: Table) -> Integers:
    return np.lexsort((ads.numbers("longitude"), latitude_bands(ads)))


def index_ads(ads: Table, space: FeatureSpace, embed: Callable[[Features], Embeddings]) -> Segment:
    ads = ads.take(geographic_order(ads).tolist())
    features = space.featurize(ads, "ad")
    return segment_of(features, embed(features), Openings.of(ads))


def segment_of(features: Features, embeddings: Embeddings, openings: Openings) -> Segment:
    """For ads that are already in geographic order."""
    bags = features.skills, features.words, features.tokens
    return Segment(*embeddings, features.facts, *bags, openings, Sketch.of(embeddings.vectors))


def merged(parts: Sequence[tuple[Segment, Integers]]) -> Segment:
    """One segment of the given rows of each. No ad is embedded again."""
    segments, rows = zip(*parts, strict=True)
    bands = np.concatenate([segment.openings.bands[own] for segment, own in parts])
    places = np.concatenate([segment.openings.positions[own] for segment, own in parts])
    order = np.lexsort((np.arctan2(places[:, 1], places[:, 0]), bands))

    def stack(columns: Sequence[Any]) -> Any:
        first, chosen = columns[0], zip(columns, rows, strict=True)
        if first is None:
            return None
        if isinstance(first, Labels):
            return Labels.of_texts(np.concatenate([each.texts(own) for each, own in chosen])[order])
        if isinstance(first, csr_array):
            return vstack([each[own] for each, own in chosen], format="csr")[order]
        if isinstance(first, Openings):
            return Openings(**by_field(columns))
        return np.concatenate([each[own] for each, own in chosen])[order]

    def by_field(records: Sequence[Any]) -> dict[str, Any]:
        """A sketch's axes belong to its own ads, so sketches do not stack."""
        names = (field.name for field in fields(records[0]) if field.type is not Sketch)
        return {name: stack([getattr(each, name) for each in records]) for name in names}

    whole = by_field(segments)
    return Segment(**whole, sketch=Sketch.of(whole["vectors"]))
