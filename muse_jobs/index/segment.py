"""A segment: the vectors, features and filter columns of some ads, computed once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from muse_jobs.features.featuriser import Features, Featuriser
from muse_jobs.index.filters import FilterColumns
from muse_jobs.index.fingerprints import FINGERPRINT, fingerprints
from muse_jobs.index.indexed_skills import IndexedSkills
from muse_jobs.index.labels import Labels
from muse_jobs.index.ordering import likeness_order
from muse_jobs.index.quantisation import QuantisedVectors
from muse_jobs.index.text_index import TextIndex, searched_fields
from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.schema.table import Table


class Embeddings(NamedTuple):
    """What a tower makes of some seekers or ads."""

    vectors: Floats
    """[rows, width], for MUSE.0."""
    reranker_embeddings: Floats
    """[rows, rerankers, embedding], for MUSE.1 and MUSE.2."""


@dataclass(frozen=True)
class Segment:
    """Immutable columns with one row an ad. A search is fastest if they are in likeness order."""

    vectors: Floats
    reranker_embeddings: Floats
    dense: Array
    skills: csr_array
    words: csr_array
    categorical: csr_array
    filter_columns: FilterColumns
    quantised: QuantisedVectors
    sources: Labels | None = None
    """In a shard server, for each ad with no closing day: the source whose syncs keep it open."""
    inferred_skills: IndexedSkills | None = None
    """Set if the model has a skill matcher."""
    text: TextIndex | None = None
    fingerprints: Array | None = None
    """These two are set unless the model is in format 1."""

    def __len__(self) -> int:
        return len(self.vectors)

    def ad_ids(self, rows: Integers) -> Array:
        return self.filter_columns.ids.texts(rows)

    def fingerprints_of(self, rows: Integers) -> Array:
        if self.fingerprints is None or not self._may_have_copies:
            return np.zeros(len(rows), FINGERPRINT)
        return self.fingerprints.take(rows)

    @cached_property
    def _may_have_copies(self) -> bool:
        return self.fingerprints is not None and bool(self.fingerprints["job"].any())


def index_ads(
    ads: Table,
    featuriser: Featuriser,
    embed: Callable[[Features], Embeddings],
    infers_skills: bool = False,
    mean_lengths: Mapping[str, float] | None = None,
) -> Segment:
    embeddings = embed(features := featuriser.featurise(ads, "ad"))
    order = likeness_order(embeddings.vectors)
    ads, embeddings = ads.take(order.tolist()), Embeddings(*(each[order] for each in embeddings))
    segment = segment_of(features[order], embeddings, FilterColumns.of(ads, featuriser.groups))
    if mean_lengths:
        words = searched_fields(ads)
        text = TextIndex.of(words, mean_lengths)
        segment = replace(segment, text=text, fingerprints=fingerprints(ads, words["text"]))
    return replace(segment, inferred_skills=IndexedSkills.of(ads)) if infers_skills else segment


def segment_of(
    features: Features, embeddings: Embeddings, filter_columns: FilterColumns
) -> Segment:
    """The ads keep their order."""
    bags = features.skills, features.words, features.categorical
    quantised = QuantisedVectors.of(embeddings.vectors)
    return Segment(*embeddings, features.dense, *bags, filter_columns, quantised)


def merged(parts: Sequence[tuple[Segment, Integers]]) -> Segment:
    """One segment of the given rows of each. No ad is embedded again."""
    segments, rows = zip(*parts, strict=True)
    order = likeness_order(np.concatenate([segment.vectors[own] for segment, own in parts]))

    def stack(columns: Sequence[Any]) -> Any:
        first, chosen = columns[0], zip(columns, rows, strict=True)
        if first is None:
            return None
        if isinstance(first, Labels):
            return Labels.of_texts(np.concatenate([each.texts(own) for each, own in chosen])[order])
        if isinstance(first, IndexedSkills | TextIndex):
            return type(first).merged(list(chosen), order)
        if isinstance(first, csr_array):
            return vstack([each[own] for each, own in chosen], format="csr")[order]
        if isinstance(first, FilterColumns):
            return FilterColumns(**by_field(columns))
        return np.concatenate([each[own] for each, own in chosen])[order]

    def by_field(records: Sequence[Any]) -> dict[str, Any]:
        """Quantised vectors cannot be stacked, since each segment has its own axes."""
        names = (field.name for field in fields(records[0]) if field.type is not QuantisedVectors)
        return {name: stack([getattr(each, name) for each in records]) for name in names}

    whole = by_field(segments)
    return Segment(**whole, quantised=QuantisedVectors.of(whole["vectors"]))
