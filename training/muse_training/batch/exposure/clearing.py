"""From seekers' lists to the prices that take a given share of slots from the most shown ads.

The aim is the highest total score in the top tens, less a charge for each slot that the 1% most
shown ads hold. In its dual, every ad has a price from 0 to that charge, and the prices sum to the
charge on 1% of the ads. So the ads in most demand pay it in full, the next pay just enough to be
shown equally often, and the rest pay nothing. A priced ad stays with the seekers who would lose
most without it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from muse_jobs.index.penalties import NO_PENALTIES, Penalties
from muse_jobs.numeric.arrays import Array, Doubles, Floats, Integers

SHOWN = 10
_HALVINGS = 9
_TEMPERATURES = np.geomspace(0.07, 0.005, 16).tolist()
"""Of each clearing step, in list spans. Soft slots move prices far, and hard ones settle them."""
_HIGHEST_CHARGE = 2
"""In list spans. By then prices have reordered whole lists."""


class Lists(NamedTuple):
    """[seekers, depth], best first, and deeper than `SHOWN`. Padding scores -inf."""

    ads: Integers
    scores: Floats


class Clearing(NamedTuple):
    prices: Penalties
    before: float
    """The share of the top-ten slots that the 1% most shown ads hold."""
    after: float
    reached: bool

    @property
    def description(self) -> str:
        return (
            f"{len(self.prices):,} ads have a price; the 1% most shown are predicted to hold "
            f"{self.after:.1%} of top-ten slots, from {self.before:.1%}"
            + ("" if self.reached else "; prices cannot spread these seekers as far as asked")
        )


@dataclass(frozen=True)
class Demand:
    ad_ids: Array
    """Of every open ad, sorted. `Lists.ads` are places in it."""
    lists: list[Lists]

    def clear(self, spread: float) -> Clearing:
        """By the least charge that cuts the share by `spread`, or else cuts it as far as any."""
        if not spread or not self._span:
            share = self._top_share(np.zeros(len(self.ad_ids), np.float32))
            return Clearing(NO_PENALTIES, share, share, reached=not spread)
        before = self.clear(0).before
        low, high = 0.0, _HIGHEST_CHARGE * self._span
        after = self._top_share(prices := self._prices(high))
        if after >= before:
            return Clearing(NO_PENALTIES, before, before, reached=False)
        asked = (1 - spread) * before
        target = max(asked, after)
        for _ in range(_HALVINGS):
            charge = (low + high) / 2
            if (share := self._top_share(tried := self._prices(charge))) <= target:
                high, prices, after = charge, tried, share
            else:
                low = charge
        paying = prices > 0
        return Clearing(
            Penalties(self.ad_ids[paying], prices[paying]), before, after, after <= asked
        )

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

    def _prices(self, charge: float) -> Floats:
        """Each step raises prices with the log of demand, as in Sinkhorn's algorithm."""
        prices = np.zeros(len(self.ad_ids), np.float32)
        for temperature in (each * self._span for each in _TEMPERATURES):
            bids = prices + 2 * temperature * np.log(self._slots(prices, temperature) + 1e-3)
            prices = _within_budget(bids, charge, charge * self._top_ads)
        return prices

    def _slots(self, prices: Floats, temperature: float) -> Doubles:
        """By ad: the top tens that it is in, each counted by how safely."""
        slots = np.zeros(len(prices))
        for ads, scores in self.lists:
            net = scores - prices[ads]
            edges = np.sort(net, axis=1)[:, -SHOWN - 1 : -SHOWN + 1].mean(axis=1, keepdims=True)
            # A list with no more than `SHOWN` ads has its edge at -inf, and shows them all.
            chances = expit((net - edges.clip(min=-1e20)) / temperature)
            slots += np.bincount(ads.ravel(), chances.ravel(), len(prices))
        return slots

    def _top_share(self, prices: Floats) -> float:
        slots = np.zeros(len(prices), np.int64)
        for ads, scores in self.lists:
            # Ties go by ad id, as in the merge.
            shown = np.lexsort((ads, prices[ads] - scores))[:, :SHOWN]
            real = np.isfinite(np.take_along_axis(scores, shown, 1))
            slots += np.bincount(np.take_along_axis(ads, shown, 1)[real], minlength=len(prices))
        return float(np.sort(slots)[-self._top_ads :].sum() / max(slots.sum(), 1))


def _within_budget(bids: Doubles, highest: float, total: float) -> Floats:
    """The nearest prices from 0 to `highest` that sum to `total`."""

    def lowered(by: float) -> Doubles:
        return (bids - by).clip(0, highest)

    cut = brentq(lambda by: lowered(by).sum() - total, bids.min() - 2 * highest, bids.max())
    return lowered(cut).astype(np.float32)
