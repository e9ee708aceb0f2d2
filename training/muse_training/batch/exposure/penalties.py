"""Fitting the congestion penalties that take a given share of slots from the most shown ads.

The objective is the highest total score in the top tens, less a charge for each slot that the 1%
most shown ads hold. In its dual, every ad has a penalty from 0 to that charge, and the penalties
sum to the charge on 1% of the ads. So the ads in most demand get the full charge, the next get just
enough to be shown equally often, and the rest get none. A popular ad is still shown to the seekers
who have no good alternative.

Six other penalties were tried outside this repository, on seekers held out of XING's training set.
This one lost 12.4% ± 1.9 of recall@10 in halving the share. One on softmax probabilities lost
11.4%, but a shard cannot compute it, and the others lost 12.3% to 19.9%.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from muse_jobs.numeric.arrays import Array, Doubles, Floats, Integers
from muse_jobs.ranking.exposure import NO_PENALTIES, Penalties

SHOWN = 10
_HALVINGS = 9
_TEMPERATURES = np.geomspace(0.07, 0.005, 16).tolist()
"""Of each step, in list spans. High ones move the penalties far, and low ones settle them."""
_HIGHEST_CHARGE = 2
"""In list spans. A penalty this large already reorders whole lists."""


class CandidateLists(NamedTuple):
    """[seekers, depth], best first, and deeper than `SHOWN`. Padding scores -inf."""

    ads: Integers
    scores: Floats


class FittedPenalties(NamedTuple):
    penalties: Penalties
    before: float
    """The share of the top-ten slots that the 1% most shown ads hold."""
    after: float
    reached: bool

    @property
    def description(self) -> str:
        return (
            f"{len(self.penalties):,} ads have a penalty; the 1% most shown are predicted to hold "
            f"{self.after:.1%} of top-ten slots, from {self.before:.1%}"
            + ("" if self.reached else "; penalties cannot reach the spread asked for")
        )


@dataclass(frozen=True)
class Demand:
    ad_ids: Array
    """Of every open ad, sorted. `CandidateLists.ads` are places in it."""
    lists: list[CandidateLists]

    def fit_penalties(self, spread: float) -> FittedPenalties:
        """Finds the least charge that cuts the share by `spread`, or else as far as possible."""
        before = self._top_share(np.zeros(len(self.ad_ids), np.float32))
        unchanged = FittedPenalties(NO_PENALTIES, before, before, reached=not spread)
        if not spread or not self._span:
            return unchanged
        low, high = 0.0, _HIGHEST_CHARGE * self._span
        after = self._top_share(penalties := self._penalties(high))
        if after >= before:
            return unchanged
        asked = (1 - spread) * before
        target = max(asked, after)
        for _ in range(_HALVINGS):
            charge = (low + high) / 2
            if (share := self._top_share(tried := self._penalties(charge))) <= target:
                high, penalties, after = charge, tried, share
            else:
                low = charge
        listed = penalties > 0
        table = Penalties(self.ad_ids[listed], penalties[listed])
        return FittedPenalties(table, before, after, after <= asked)

    @cached_property
    def _span(self) -> float:
        """The mean fall in score down a list. Each ranker's scores have their own scale."""
        spans = [
            scores[:, 0] - scores.min(axis=1, where=np.isfinite(scores), initial=np.inf)
            for _, scores in self.lists
        ]
        return float(np.concatenate(spans).mean(dtype=np.float64)) if spans else 0.0

    @property
    def _top_ads(self) -> int:
        return max(1, len(self.ad_ids) // 100)

    def _penalties(self, charge: float) -> Floats:
        """Each step raises penalties with the log of demand, as in Sinkhorn's algorithm."""
        penalties = np.zeros(len(self.ad_ids), np.float32)
        for temperature in (each * self._span for each in _TEMPERATURES):
            slots = self._slots(penalties, temperature)
            raised = penalties + 2 * temperature * np.log(slots + 1e-3)
            penalties = _within_budget(raised, charge, charge * self._top_ads)
        return penalties

    def _slots(self, penalties: Floats, temperature: float) -> Doubles:
        """A soft count, for each ad, of the top tens that it is in."""
        slots = np.zeros(len(penalties))
        for ads, scores in self.lists:
            net = scores - penalties[ads]
            edges = np.sort(net, axis=1)[:, -SHOWN - 1 : -SHOWN + 1].mean(axis=1, keepdims=True)
            # A list with no more than `SHOWN` ads has its edge at -inf, and shows them all.
            chances = expit((net - edges.clip(min=-1e20)) / temperature)
            slots += np.bincount(ads.ravel(), chances.ravel(), len(penalties))
        return slots

    def _top_share(self, penalties: Floats) -> float:
        slots = np.zeros(len(penalties), np.int64)
        for ads, scores in self.lists:
            # Ties go by ad id, as in the merge.
            shown = np.lexsort((ads, penalties[ads] - scores))[:, :SHOWN]
            real = np.isfinite(np.take_along_axis(scores, shown, 1))
            slots += np.bincount(np.take_along_axis(ads, shown, 1)[real], minlength=len(penalties))
        return float(np.sort(slots)[-self._top_ads :].sum() / max(slots.sum(), 1))


def _within_budget(raised: Doubles, highest: float, total: float) -> Floats:
    """The nearest penalties from 0 to `highest` that sum to `total`."""
    from scipy.optimize import brentq  # It is slow to import, and most jobs spread nothing.

    def lowered(by: float) -> Doubles:
        return (raised - by).clip(0, highest)

    shift = brentq(lambda by: lowered(by).sum() - total, raised.min() - 2 * highest, raised.max())
    return lowered(shift).astype(np.float32)
