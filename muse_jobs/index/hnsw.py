"""An immutable HNSW index for the largest inner products.

A graph built on raw inner products is poorly connected. This one works in a space where the
nearest ad by Euclidean distance is the ad with the best score:

1. Ads are centred and stretched by how much seekers vary in each direction, so two ads are close
   when seekers score them alike. Seekers are shrunk to match, which leaves every ranking as it was.
2. Only the directions in which ads differ most are kept, which halves the time and the memory.
3. An added coordinate gives every ad the same length (Bachrach et al., RecSys 2014).
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from muse_jobs.errors import MuseError
from muse_jobs.numeric.arrays import Floats, Integers

if TYPE_CHECKING:  # It is compiled as it installs, and an exact search runs without it.
    import hnswlib

_WIDTH = 64
_LINKS = 32
_BUILD_WIDTH = 100
_TARGET_RECALL = 0.975
_HELD_OUT_QUERIES = 64
_OVERFETCH_STEPS = (1.0, 1.25, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0)


@dataclass(frozen=True)
class HnswIndex:
    index: "hnswlib.Index"
    projection: Floats
    """[width, up to _WIDTH]: takes a seeker's vector into the graph's space."""

    @classmethod
    def build(cls, vectors: Floats, queries: Floats) -> Self:
        """`queries` are the vectors of some typical seekers."""
        import hnswlib

        variances, axes = np.linalg.eigh(queries.T.astype(np.float64) @ queries / len(queries))
        stretch = np.sqrt(variances.clip(0) + 0.05 * variances.mean() + 1e-12)
        points = (vectors - vectors.mean(axis=0)) @ (axes * stretch).astype(np.float32)
        kept = np.linalg.eigh(points.T @ points).eigenvectors[:, -(_WIDTH - 1) :]
        points = points @ kept
        lengths = np.square(points).sum(axis=1, keepdims=True)
        points = np.hstack([points, np.sqrt(lengths.max() - lengths)])
        index = hnswlib.Index("l2", points.shape[1])
        index.init_index(len(points), M=_LINKS, ef_construction=_BUILD_WIDTH, random_seed=0)
        # Ads arrive in likeness order, and a graph grown one cluster at a time has poor long links.
        order = np.random.default_rng(0).permutation(len(points))
        index.add_items(points[order], order, num_threads=1)
        return cls(index, np.pad(axes / stretch @ kept, ((0, 0), (0, 1))).astype(np.float32))

    @classmethod
    def load(cls, folder: Path) -> Self:
        import hnswlib

        projection = np.load(folder / "graph.projection.npy")
        index = hnswlib.Index("l2", projection.shape[1])
        index.load_index(str(folder / "graph.hnsw"))
        return cls(index, projection)

    def save(self, folder: Path) -> None:
        np.save(folder / "graph.projection.npy", self.projection)
        self.index.save_index(str(path := folder / "graph.hnsw"))
        if path.stat().st_size != self.index.index_file_size():  # hnswlib reports no failed write.
            raise MuseError(f"{path}: could not be written whole; is the disk full?")

    def nearest(self, vector: Floats, count: int) -> Integers | None:
        """About the best `count` rows, or `None` where the graph cannot reach that many.

        hnswlib widens its search to `count`, so no search width is set on the shared index.
        """
        try:
            rows, _ = self.index.knn_query(vector @ self.projection, count, num_threads=1)
        except RuntimeError:
            return None
        return rows[0].astype(np.int64)

    def calibrate(self, vectors: Floats, queries: Floats, count: int) -> tuple[float | None, float]:
        """The least over-fetch that finds the scan's best `count`, and the recall measured at it.

        The over-fetch is `None` if no step reaches the target; the index is then not used.
        """
        count = min(count, len(vectors))
        scores = queries @ vectors.T
        thresholds = np.partition(scores, -count, axis=1)[:, -count]
        recall = 0.0
        for overfetch in _OVERFETCH_STEPS:
            wanted = min(round(count * overfetch), len(vectors))
            found = [self.nearest(query, wanted) for query in queries]
            hits = [
                0 if rows is None else min((score[rows] >= threshold).sum(), count)
                for rows, score, threshold in zip(found, scores, thresholds, strict=True)
            ]
            recall = float(np.mean(hits)) / count
            if recall >= _TARGET_RECALL:
                return overfetch, recall
        return None, recall


def build_calibrated(
    vectors: Floats, queries: Floats, count: int
) -> tuple[HnswIndex, float | None, float]:
    """The index, its over-fetch, and its recall on calibration queries that did not shape it."""
    held_out, shaping = queries[:_HELD_OUT_QUERIES], queries[_HELD_OUT_QUERIES:]
    hnsw = HnswIndex.build(vectors, shaping if len(shaping) else held_out)
    return hnsw, *hnsw.calibrate(vectors, held_out, count)
