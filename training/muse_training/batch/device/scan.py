"""The first tier: each seeker's best eligible ads, by one product for a block of neighbours.

The rule is that of `muse_jobs.index.filters`, for a seeker with no typed query: the model's radius,
the regions in reach and the seeker's past ads. Closed ads never reach the device.

A block takes under 10 bytes for each of its seekers and each ad of its area: a cosine in float64,
since float32 cannot tell 25 km from 25.02, and a flag. The scores come once the cosines are freed.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from muse_jobs.numeric.arrays import Integers, Mask
from muse_training.batch.device.arrays import AdRows, SeekerRows
from muse_training.batch.device.tensors import SparseRows, upload
from muse_training.batch.device.tiles import Tiles, neighbourhoods

_SEEKERS_PER_BLOCK = 256
"""Fewer would cover a smaller area, but each block costs some fifty calls."""
_GROUP = 16
_BYTES_PER_SCORE, _BYTES_PER_CONTENDER, _BYTES_PER_COLUMN = 10, 40, 64


class Block(NamedTuple):
    seekers: Integers
    tiles: Mask
    columns: int
    """The ads in those tiles, with some padding."""


class Candidates(NamedTuple):
    """[seekers, depth], best first. An empty place has the score -inf, and any ad's row."""

    rows: Tensor
    scores: Tensor


@dataclass(frozen=True)
class _Seekers:
    vectors: Tensor
    positions: Tensor
    far_regions: Tensor
    excluded: SparseRows


class Scan:
    def __init__(self, ads: AdRows, least_cosine: float, depth: int, device: torch.device) -> None:
        self._least_cosine, self._depth, self._device = least_cosine, depth, device
        is_remote = ads.dense["remote"] == 1
        # No comparison with NaN is true, so these are never too far.
        positions = np.where(is_remote[:, None], np.nan, ads.dense["position"])
        self._tiles = Tiles.of(positions, least_cosine)
        by_region = np.flatnonzero(np.isnan(positions[:, 0]) & ~is_remote & (ads.regions >= 0))
        self._vectors, self._positions = upload(ads.vectors, device), upload(positions, device)
        self._tile_of_ad = upload(self._tiles.of_ads, device)
        self._placeless = upload(by_region, device)
        self._their_regions = upload(ads.regions[by_region].astype(np.int64), device)

    def blocks(self, seekers: SeekerRows, memory: int) -> Iterator[Block]:
        """Every seeker once, in blocks that each fit `memory`, if one seeker does."""
        positions, width = seekers.dense["position"], self._vectors.shape[1]
        for group in neighbourhoods(positions, _SEEKERS_PER_BLOCK):
            tiles = self._tiles.in_reach(positions[group])
            columns = max(int(self._tiles.sizes[tiles].sum()), self._depth)
            columns += -columns % _GROUP
            shared = columns * (4 * width + _BYTES_PER_COLUMN) + 9 * len(self._vectors)
            each = columns * _BYTES_PER_SCORE + _GROUP * self._depth * _BYTES_PER_CONTENDER
            most = max((max(memory - shared, memory // 4)) // each, 1)
            for part in np.array_split(group, math.ceil(len(group) / most)):
                yield Block(part, tiles, columns)

    def __call__(self, seekers: SeekerRows, blocks: list[Block]) -> Candidates:
        """`seekers` are in the order of the blocks."""
        device, shape, start = self._device, (len(seekers), self._depth), 0
        own = _Seekers(
            upload(seekers.vectors, device),
            upload(seekers.dense["position"], device),
            upload(seekers.far_regions, device),
            SparseRows.of(seekers.excluded, device),
        )
        areas = upload(np.stack([block.tiles for block in blocks]), device)
        found = Candidates(
            torch.empty(shape, dtype=torch.int64, device=device), own.vectors.new_empty(shape)
        )
        for block, tiles in zip(blocks, areas, strict=True):
            span = slice(start, start := start + len(block.seekers))
            found.rows[span], found.scores[span] = self._search(own, span, tiles, block.columns)
        return found

    def _search(self, seekers: _Seekers, block: slice, tiles: Tensor, count: int) -> Candidates:
        # This is `nonzero` with a known size, which needs no wait. Padding is past the last row.
        wanted = torch.arange(1, count + 1, device=self._device)
        padded = torch.searchsorted(tiles[self._tile_of_ad].cumsum(0), wanted)
        rows = padded.clamp(max=len(self._vectors) - 1)
        is_barred = padded != rows
        if self._least_cosine > -math.inf:
            is_far = seekers.positions[block] @ self._positions[rows].T < self._least_cosine
            is_barred = is_far.logical_or_(is_barred)
        scores = (seekers.vectors[block] @ self._vectors[rows].T).masked_fill_(is_barred, -math.inf)
        if len(self._placeless):  # Their tiles are in every block.
            is_barred = seekers.far_regions[block][:, self._their_regions]
            columns = torch.searchsorted(padded, self._placeless)
            scores.index_add_(1, columns, _penalty(is_barred))
        owners, excluded, _ = seekers.excluded.entries(block)
        if len(excluded):
            columns = torch.searchsorted(padded, excluded).clamp(max=count - 1)
            penalties = _penalty(padded[columns] == excluded)
            scores.view(-1).scatter_add_(0, owners * count + columns, penalties)
        columns = _best_columns(scores, self._depth)
        return Candidates(rows[columns], scores.gather(1, columns))


def best_first(scores: Tensor, ties: Tensor, count: int) -> Tensor:
    """The places of each row's best scores. Of equal ones, that with the lowest of `ties` wins.

    `topk` settles ties as it likes, so both are packed into one integer that sorts as they do.
    """
    bits = (scores + 0.0).view(torch.int32)  # The sum turns -0 into 0.
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).long()
    return keys.mul_(1 << 32).add_(0x7FFFFFFF - ties).topk(count, dim=1).indices


def _best_columns(scores: Tensor, count: int) -> Tensor:
    """The best `count` lie in the `count` groups with the best maxima, which one pass finds."""
    seekers, columns = scores.shape
    if columns <= _GROUP * count:
        return best_first(scores, torch.arange(columns, device=scores.device), count)
    maxima = scores.view(seekers, -1, _GROUP).amax(dim=2)
    groups = best_first(maxima, torch.arange(maxima.shape[1], device=scores.device), count)
    contenders = (groups[..., None] * _GROUP + torch.arange(_GROUP, device=scores.device)).flatten(
        1
    )
    return contenders.gather(1, best_first(scores.gather(1, contenders), contenders, count))


def _penalty(is_barred: Tensor) -> Tensor:
    return torch.zeros_like(is_barred, dtype=torch.float32).masked_fill_(is_barred, -math.inf)
