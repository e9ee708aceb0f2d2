"""A ranker whose final scores bear the ads' prices."""

from collections.abc import Sequence
from dataclasses import dataclass

from muse_jobs.index.penalties import Penalties
from muse_jobs.numeric.arrays import Floats
from muse_jobs.ranking.merge import Candidates
from muse_jobs.ranking.rankers import Ranker, Search


def priced(ranker: Ranker, prices: Penalties) -> Ranker:
    """With no prices it is `ranker` itself, so spreading costs nothing while it is off."""
    return _Priced(ranker, prices) if len(prices) else ranker


@dataclass(frozen=True)
class _Priced:
    """First-tier scores stay as they are, and so do the cut and the rank term."""

    ranker: Ranker
    prices: Penalties

    @property
    def rank_term(self) -> Floats:
        return self.ranker.rank_term

    def candidates(self, searches: Sequence[Search]) -> list[Candidates]:
        return [
            found._replace(final_scores=found.final_scores - self.prices.of(found.ad_ids))
            for found in self.ranker.candidates(searches)
        ]
