"""The first tier's exact scan, in torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from muse_jobs.index.query import CANDIDATES, Query
from muse_jobs.index.searcher import Hits, Searcher, best_of
from muse_jobs.numeric.arrays import Floats

_SCORES_PER_SCAN = 64_000_000
_ROWS_PER_RESCORING = 131_072
_ROUNDING = 1e-4


@dataclass(frozen=True)
class TorchSearcher(Searcher):
    """Keeps its vectors on `device`. The usual filters still run on the CPU."""

    device: torch.device = field(kw_only=True)

    @cached_property
    def _device_vectors(self) -> Tensor:
        return torch.tensor(self.segment.vectors, device=self.device)

    def search(self, queries: Sequence[Query], known: Sequence[Floats] = ()) -> list[Hits]:
        """One product scores every ad, so `known` would save nothing."""
        if any(query.keywords or query.cap for query in queries):
            return super().search(queries, known)
        step = max(1, _SCORES_PER_SCAN // len(self.segment))
        batches = (queries[start : start + step] for start in range(0, len(queries), step))
        return [hits for batch in batches for hits in self._scan_on_device(batch)]

    def _scan_on_device(self, queries: Sequence[Query]) -> list[Hits]:
        ads = self._device_vectors
        seekers = torch.from_numpy(np.stack([query.vector for query in queries])).to(self.device)
        passing = self._passing(queries)
        scores = (seekers @ ads.T).masked_fill_(~passing, -torch.inf)
        best = scores.topk(min(CANDIDATES, len(ads)), sorted=False).values
        passing &= scores >= best.amin(dim=1, keepdim=True) - _ROUNDING
        owners, rows = passing.nonzero(as_tuple=True)
        # A matrix product rounds differently by shape and position. Summed in float64, an ad gets
        # the same score in every batch, and identical ads tie.
        chunks = zip(
            owners.split(_ROWS_PER_RESCORING), rows.split(_ROWS_PER_RESCORING), strict=True
        )
        exact = torch.cat(
            [(seekers[who] * ads[which]).sum(dim=1, dtype=torch.float64) for who, which in chunks]
        )
        ends = passing.sum(dim=1).cumsum(0).tolist()[:-1]
        columns = (np.split(each.cpu().numpy(), ends) for each in (rows, exact.float()))
        return [
            best_of(Hits(self.segment, *own), query)
            for query, *own in zip(queries, *columns, strict=True)
        ]

    def _passing(self, queries: Sequence[Query]) -> Tensor:
        """[queries, ads]. Few ads are in reach, so their places are less to send than a mask."""
        ads = len(self.segment)
        places = np.concatenate(
            [self.eligible(query) + number * ads for number, query in enumerate(queries)],
            dtype=np.int32,
        )
        passing = torch.zeros(len(queries) * ads, dtype=torch.bool, device=self.device)
        passing.index_fill_(0, torch.from_numpy(places).to(self.device).long(), value=True)
        return passing.view(len(queries), ads)
