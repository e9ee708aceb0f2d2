"""From a job's shards and its seekers' queries to the arrays that the device reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.sparse import csr_array

from muse_jobs.features.bags import stacked
from muse_jobs.features.dense import DENSE
from muse_jobs.features.featuriser import Featuriser
from muse_jobs.index.labels import encoded
from muse_jobs.index.query import QUERY_BAGS, Query
from muse_jobs.index.routing import RegionMap
from muse_jobs.index.segment import Segment
from muse_jobs.model.signature import RERANKERS
from muse_jobs.numeric.arrays import Array, Integers, Mask
from muse_jobs.ranking.rankers import HEADS
from muse_training.batch.device.arrays import AdRows, SeekerRows


@dataclass(frozen=True)
class Layout:
    """What the rows of ads and of seekers must agree on."""

    ad_ids: Array
    """Of the open ads, in order."""
    region_map: RegionMap
    ranker: str

    @property
    def _reranker(self) -> int:
        return RERANKERS.index(HEADS[self.ranker].network) if self.ranker in HEADS else 0

    def rows_of(self, ad_ids: Array) -> tuple[Integers, Mask]:
        """The row of each, and whether it has one."""
        # Given wider ids, NumPy would widen the whole table.
        rows = self.ad_ids.searchsorted(ad_ids.astype(self.ad_ids.dtype))
        rows = rows.clip(max=len(self.ad_ids) - 1)
        return rows, self.ad_ids[rows] == ad_ids

    def ads(self, segments: Sequence[Segment]) -> AdRows:
        whole = AdRows.joined([*map(self._open_ads, segments)])
        return whole[whole.ad_ids.argsort()]

    def seekers(self, queries: Sequence[Query], featuriser: Featuriser) -> SeekerRows:
        """The queries have no keywords, and no filter but the ads that they exclude."""
        dense = np.frombuffer(b"".join([query.dense.tobytes() for query in queries]), DENSE)
        bags = {
            name: stacked(
                [getattr(query, name) for query in queries],
                getattr(featuriser, name.removeprefix("past_")).width,
            )
            for name in QUERY_BAGS
        }
        return SeekerRows(
            vectors=np.array([query.vector for query in queries]),
            reranker_embeddings=np.array(
                [query.reranker_embeddings[self._reranker] for query in queries]
            ),
            dense=dense,
            far_regions=self.region_map.far_from(dense["position"]),
            excluded=self._excluded([query.filters.excluded_ad_ids for query in queries]),
            **bags,
        )

    def _open_ads(self, segment: Segment) -> AdRows:
        _, is_open = self.rows_of(segment.ad_ids(np.arange(len(segment))))
        rows, regions = np.flatnonzero(is_open), segment.filter_columns.regions
        columns = {key.encode(): column for column, key in enumerate(self.region_map.keys)}
        by_code = np.array([columns.get(key, -1) for key in regions.values.tolist()])
        return AdRows(
            vectors=segment.vectors[rows],
            reranker_embeddings=segment.reranker_embeddings[rows, self._reranker],
            dense=segment.dense[rows],
            skills=segment.skills[rows],
            words=segment.words[rows],
            categorical=segment.categorical[rows],
            ad_ids=segment.ad_ids(rows),
            regions=by_code[regions.codes[rows]],
            fingerprints=segment.fingerprints_of(rows),
        )

    def _excluded(self, ad_ids: Sequence[Sequence[str]]) -> csr_array:
        owners = np.arange(len(ad_ids)).repeat([*map(len, ad_ids)])
        rows, is_known = self.rows_of(encoded([*chain.from_iterable(ad_ids)]))
        entries = is_known[is_known], (owners[is_known], rows[is_known])
        return csr_array(entries, shape=(len(ad_ids), len(self.ad_ids)))
