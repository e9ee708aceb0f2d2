"""The second tier: pair features and one head of a reranker, for each seeker's candidates."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from muse_jobs.numeric.arrays import Integers
from muse_training.batch.device.arrays import AdRows, SeekerRows
from muse_training.batch.device.bags import BYTES_PER_TERM, AdBags
from muse_training.batch.device.pairs import OVERLAPS, fields_of, pair_features
from muse_training.batch.device.scan import Candidates
from muse_training.batch.device.tensors import SparseRows, download, upload

_BYTES_PER_PAIR = 512
"""For the ad's dense features and the pair features, before the network."""
_LIVE_LAYERS = 5


@dataclass(frozen=True)
class Head:
    network: Callable[[Mapping[str, Tensor]], Mapping[str, Tensor]]
    widest: int
    """No layer of the network is wider."""
    column: int
    pair_features: tuple[str, ...]


@dataclass(frozen=True)
class Batch:
    """Some seekers on the device."""

    embeddings: Tensor
    fields: dict[str, Tensor]
    bags: dict[str, SparseRows]
    """Only those that some seeker has."""
    terms: dict[str, Integers]
    """For each of the ads' bags that will be read: the terms of each seeker's candidates."""


class Reranking:
    def __init__(self, ads: AdRows, head: Head, at: int | None, device: torch.device) -> None:
        self._head, self._at, self._device = head, at, device
        self._embeddings = upload(ads.reranker_embeddings, device)
        self._fields = fields_of(ads.dense, ads.skills.indptr, device)
        for name in ("other_occupations", "max_distance_km", "last_active"):  # A seeker's alone.
            del self._fields[name]
        self._bags = {name: AdBags.of(getattr(ads, name), device) for name in OVERLAPS}

    def batch(self, seekers: SeekerRows, rows: Tensor) -> Batch:
        """Waits for the scan, to learn how many terms the candidates in `rows` have."""
        device = self._device
        given = {name: getattr(seekers, name) for own in OVERLAPS.values() for name in own}
        bags = {name: SparseRows.of(own, device) for name, own in given.items() if own.nnz}
        fields = fields_of(seekers.dense, seekers.skills.indptr, device)
        fields["has_words"] = upload(np.diff(seekers.words.indptr) > 0, device)
        terms = download(torch.stack([own.lengths[rows].sum(dim=1) for own in self._bags.values()]))
        counted = zip(self._bags, terms, strict=True)
        read = {name: own for name, own in counted if bags.keys() & OVERLAPS[name].keys()}
        return Batch(upload(seekers.reranker_embeddings, device), fields, bags, read)

    def blocks(self, batch: Batch, depth: int, memory: int) -> Iterator[slice]:
        """Runs of seekers that each fit `memory`, if one seeker does."""
        widest = self._head.widest
        layers = 4 * _LIVE_LAYERS * widest * (depth + widest)
        table = 4 * max((own.width for own in batch.bags.values()), default=0)
        terms = np.max([np.zeros(len(batch.embeddings), np.int64), *batch.terms.values()], axis=0)
        needs = depth * _BYTES_PER_PAIR + np.maximum(layers, table + BYTES_PER_TERM * terms)
        totals, start = np.append(0, needs.cumsum()), 0
        while start < len(needs):
            stop = max(int(totals.searchsorted(totals[start] + memory, "right")) - 1, start + 1)
            yield slice(start, start := stop)

    def pair_features(self, batch: Batch, block: slice, rows: Tensor) -> Tensor:
        """[seekers, candidates, features], with 0 for unknown."""
        zeros = torch.zeros(rows.shape, dtype=torch.float32, device=rows.device)
        overlaps = {feature: zeros for own in OVERLAPS.values() for feature in own.values()}
        for name, terms in batch.terms.items():
            met = [each for each in OVERLAPS[name] if each in batch.bags]
            if count := int(terms[block].sum()):
                bags = [batch.bags[each] for each in met]
                found = self._bags[name].overlaps(rows, count, bags, block)
                overlaps.update(zip(map(OVERLAPS[name].__getitem__, met), found, strict=True))
        seeker = {name: column[block, None] for name, column in batch.fields.items()}
        ad = {name: column[rows] for name, column in self._fields.items()}
        features = pair_features(seeker, ad, overlaps, self._at)
        # Stacked along the last axis, each feature would be written in scattered words.
        stacked = torch.stack([features[name].expand_as(rows) for name in self._head.pair_features])
        return stacked.nan_to_num_(0, math.inf, -math.inf).permute(1, 2, 0)

    def scores(self, batch: Batch, block: slice, candidates: Candidates) -> Tensor:
        """[seekers, candidates], before the rank term."""
        is_empty = candidates.scores == -math.inf
        inputs = {
            "seeker": batch.embeddings[block],
            "pairs": self.pair_features(batch, block, candidates.rows).contiguous(),
            "ads": self._embeddings[candidates.rows],
            "first_scores": candidates.scores.masked_fill(is_empty, 0),
        }
        scores = self._head.network(inputs)["scores"][..., self._head.column]
        return scores.masked_fill(is_empty, -math.inf)
