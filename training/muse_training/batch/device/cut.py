"""The last step, as in `muse_jobs.ranking.cut`: the best ads, with each job once."""

import math

import torch
from torch import Tensor

from muse_training.batch.device.scan import Candidates, best_first

_MOST_DIFFERING_BITS = 12


def cut(scored: Candidates, top: int) -> Candidates:
    places = best_first(scored.scores, scored.rows, top)
    return Candidates(scored.rows.gather(1, places), scored.scores.gather(1, places))


def cut_without_copies(scored: Candidates, top: int, jobs: Tensor, texts: Tensor) -> Candidates:
    """Takes the best ad that is left and drops its copies, `top` times over.

    `jobs` and `texts` are the fingerprints of all ads.
    """
    rows, scores = cut(scored, scored.rows.shape[1])
    jobs, texts, is_left = jobs[rows], texts[rows], scores > -math.inf
    places, are_filled = [], []
    for _ in range(top):
        # Of equal values, `max` gives the first.
        is_filled, place = is_left.to(torch.uint8).max(dim=1, keepdim=True)
        job, differences = jobs.gather(1, place), texts ^ texts.gather(1, place)
        is_copy = (jobs == job) & (job != 0) & (_bits_set(differences) <= _MOST_DIFFERING_BITS)
        is_left = (is_left & ~is_copy).scatter_(1, place, value=False)
        places.append(place)
        are_filled.append(is_filled)
    kept, is_empty = torch.cat(places, dim=1), torch.cat(are_filled, dim=1) == 0
    return Candidates(rows.gather(1, kept), scores.gather(1, kept).masked_fill(is_empty, -math.inf))


def _bits_set(words: Tensor) -> Tensor:
    """torch has no population count. This one adds the bits of each byte in pairs."""
    counts = words.view(torch.uint8)
    counts = counts - ((counts >> 1) & 0x55)
    counts = (counts & 0x33) + ((counts >> 2) & 0x33)
    return ((counts + (counts >> 4)) & 0x0F).view(*words.shape, 8).sum(dim=-1, dtype=torch.uint8)
