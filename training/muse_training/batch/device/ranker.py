"""Ranking a batch of seekers against ads that stay on the device.

The host waits for the device twice a batch: after the scan, to size the reranker's blocks, and for
the answer. Between those it only queues work, so the device has the next block before it needs it.

An ad takes 512 bytes for a vector of the default width, 128 for its reranker embedding, about 200
for its features and 8 for each term of its bags. A million ads of 200 terms thus take 2.5 GB. Half
of what is then free, about 6 GB on a 16 GB card, is for a batch's candidates and one block.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from muse_jobs.errors import MuseError
from muse_jobs.numeric.arrays import Floats
from muse_training.batch.device.arrays import AdRows, Ranked, SeekerRows
from muse_training.batch.device.cut import cut, cut_without_copies
from muse_training.batch.device.reranking import Head, Reranking
from muse_training.batch.device.scan import Candidates, Scan
from muse_training.batch.device.tensors import download, full_precision, upload, working_bytes

_BYTES_HELD_PER_CANDIDATE = 24
"""Its row and its score, and as much again while its terms are counted or the answer is packed."""
_BYTES_TO_CUT_A_CANDIDATE = 96


@dataclass(frozen=True)
class Rules:
    """What is the same for every seeker of a job."""

    least_cosine: float
    """From a seeker to an ad within the model's radius."""
    at: int | None
    rank_term: Floats
    """Its length is the number of candidates."""
    head: Head | None
    """`None` for the first tier alone."""


class DeviceRanker:
    def __init__(
        self, ads: AdRows, rules: Rules, device: torch.device, memory: int | None = None
    ) -> None:
        """`memory` is the bytes to work in. By default it follows from what is free."""
        self._device, self._depth = device, len(rules.rank_term)
        with _naming_a_full_device(len(ads)):
            self._scan = Scan(ads, rules.least_cosine, self._depth, device)
            self._reranking = rules.head and Reranking(ads, rules.head, rules.at, device)
            self._rank_term, self._ads = upload(rules.rank_term, device), len(ads)
            self._fingerprints = None
            if (prints := ads.fingerprints)["job"].any():
                self._fingerprints = upload(prints["job"], device), upload(prints["text"], device)
        self.memory = memory or working_bytes(device)

    def rank(
        self,
        seekers: SeekerRows,
        top: int,
        penalties: Floats | None = None,
        folds_copies: bool = False,
    ) -> Ranked:
        """`penalties` has what each ad loses from its final score."""
        held = len(seekers) * self._depth * _BYTES_HELD_PER_CANDIDATE
        memory = max(self.memory - held, self.memory // 4)
        blocks = list(self._scan.blocks(seekers, memory))
        order = np.concatenate([block.seekers for block in blocks])
        seekers = seekers[order]
        with torch.no_grad(), full_precision(), _naming_a_full_device(self._ads):
            lost = None if penalties is None else upload(penalties, self._device)
            found = self._scan(seekers, blocks)
            is_full = found.scores[:, -1:] > -math.inf
            self._rerank(seekers, found, memory)
            step = max(memory // (self._depth * _BYTES_TO_CUT_A_CANDIDATE), 1)
            for rows_of, scores_of in zip(*(each.split(step) for each in found), strict=True):
                best = self._cut(Candidates(rows_of, scores_of), top, lost, folds_copies)
                rows_of[:, :top], scores_of[:, :top] = best
            bits = found.scores.view(torch.int32)[:, :top]
            packed = [found.rows[:, :top].int(), bits, is_full.int()]
            del found, best, rows_of, scores_of
            answer = download(torch.cat(packed, dim=1))[order.argsort()]
        rows, scores = answer[:, :top], answer[:, top:-1].view(np.float32)
        lengths = (scores > -np.inf).sum(axis=1)
        return Ranked(rows, scores, lengths, (answer[:, -1] == 1) & (lengths < top))

    def _rerank(self, seekers: SeekerRows, found: Candidates, memory: int) -> None:
        """Writes the new scores over the first tier's."""
        if reranking := self._reranking:
            batch = reranking.batch(seekers, found.rows)
            for block in reranking.blocks(batch, self._depth, memory):
                own = Candidates(found.rows[block], found.scores[block])
                found.scores[block] = reranking.scores(batch, block, own)

    def _cut(
        self, found: Candidates, top: int, penalties: Tensor | None, folds_copies: bool
    ) -> Candidates:
        scores = found.scores if penalties is None else found.scores - penalties[found.rows]
        scored = Candidates(found.rows, scores + self._rank_term)
        if folds_copies and self._fingerprints:
            return cut_without_copies(scored, top, *self._fingerprints)
        return cut(scored, top)


@contextmanager
def _naming_a_full_device(ads: int) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise MuseError(
            f"the GPU has too little free memory for {ads:,} ads; "
            "see in nvidia-smi what else uses it, or use --device cpu"
        ) from error
