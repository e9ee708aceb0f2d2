"""Learning a space in which the labels of one occupation lie together."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, normalize

from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.occupations.comparers import unit
from muse_jobs.occupations.labels import Labels
from muse_jobs.text.ngrams import gram_bags, gram_checksums

_WIDTH = 256
_MOST_GRAMS = 200_000
_BATCH = 512
_FEWEST_STEPS = 16
_NEIGHBOURS = 8
_SHARPNESS = 12.0
_DROPOUT = 0.3
_ENCODER_WEIGHT = 0.7


class SynonymSpace(nn.Module):
    """`comparers.Learned`, trained to tell each label's occupation by its cosine with a centre."""

    def __init__(self, labels: Labels, embeddings: Floats | None, rows: Integers) -> None:
        """`embeddings` are the encoder's vectors of the labels. It starts from `rows` alone."""
        super().__init__()
        torch.manual_seed(0)
        self._rng = np.random.default_rng(0)
        self._owners, self._preferred = labels.owners, labels.preferred
        self._embeddings = embeddings
        texts = labels.table["text"].to_list()
        self._grams, self._idf = _vocabulary([texts[row] for row in rows])
        self._bags = gram_bags(texts, self._grams, self._idf)
        self.table = nn.EmbeddingBag(len(self._grams), _WIDTH, mode="sum", sparse=True)
        self.table.weight.data /= _WIDTH**0.5
        self.projection = None
        if embeddings is not None:
            self._whitening = _whitening(embeddings[rows], self._owners[rows])
            self.projection = nn.Linear(embeddings.shape[1], _WIDTH, bias=False)
            nn.init.orthogonal_(self.projection.weight, _ENCODER_WEIGHT)
        self.centres = nn.Parameter(torch.tensor(_centres(self._vectors(rows), self._owners[rows])))
        dense = [{"params": [self.centres], "lr": 3e-3}]
        if self.projection:
            dense.append({"params": list(self.projection.parameters()), "lr": 1e-3})
        self._optimisers = (
            torch.optim.SparseAdam(self.table.parameters(), 3e-3),
            torch.optim.Adam(dense),
        )

    def forward(self, rows: Integers) -> Tensor:
        bags = self._bags[rows]
        ids, offsets = torch.tensor(bags.indices).long(), torch.tensor(bags.indptr).long()
        weights = dropout(torch.tensor(bags.data), _DROPOUT, self.training)
        vectors = self.table(ids, offsets[:-1], weights)
        if self._embeddings is not None and self.projection:
            whitened = torch.tensor(
                self._embeddings[rows] @ self._whitening[:-1] + self._whitening[-1]
            )
            vectors = vectors + self.projection(dropout(whitened, _DROPOUT, self.training))
        return normalize(vectors)

    def learn(self, rows: Integers) -> None:
        """One epoch."""
        self.train()
        steps = max(-(-len(rows) // _BATCH), min(_FEWEST_STEPS, len(rows)))
        for batch in np.array_split(self._rng.permutation(rows), steps):
            logits = _SHARPNESS * self(batch) @ normalize(self.centres).T
            self.zero_grad()
            cross_entropy(logits, torch.tensor(self._owners[batch])).backward()
            for optimiser in self._optimisers:
                optimiser.step()

    @torch.no_grad()
    def arrays(self, rows: Integers) -> dict[str, Array]:
        """The fields of a `Learned` that searches the labels in `rows`."""
        vectors, owners = self._vectors(rows), self._owners[rows]
        centres = unit(self.centres.numpy())
        preferred = self._preferred[rows]
        preferred |= np.bincount(owners, preferred)[owners] == 0
        arrays = {
            "grams": self._grams,
            "idf": self._idf,
            "table": self.table.weight.numpy(),
            "labels": vectors,
            "centres": centres,
            "preferred": _centres(vectors[preferred], owners[preferred]),
            "crowding": _crowding(centres),
        }
        if self._embeddings is not None and self.projection:
            arrays["projection"] = self._whitening @ self.projection.weight.numpy().T
            arrays["frozen_centres"] = _centres(self._embeddings[rows], owners)
        return arrays

    @torch.no_grad()
    def _vectors(self, rows: Integers) -> Floats:
        batches = np.array_split(rows, -(-len(rows) // 10_000))
        return np.concatenate([self.eval()(batch).numpy() for batch in batches])


def _vocabulary(texts: list[str]) -> tuple[Array, Floats]:
    grams, counts = np.unique(gram_checksums(texts)[0], return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_GRAMS])
    return grams[kept], (1 + np.log((1 + len(texts)) / (1 + counts[kept]))).astype(np.float32)


def _means(vectors: Floats, owners: Integers) -> Floats:
    shares = 1 / np.bincount(owners).astype(np.float32)[owners]
    return csr_array((shares, (owners, np.arange(len(owners))))) @ vectors


def _centres(vectors: Floats, owners: Integers) -> Floats:
    return unit(_means(vectors, owners))


def _crowding(centres: Floats) -> Floats:
    """The mean cosine with the nearest other centres (Conneau et al., ICLR 2018)."""
    nearest = [
        np.sort(block @ centres.T)[:, -_NEIGHBOURS - 1 : -1].sum(axis=1) / _NEIGHBOURS
        for block in np.array_split(centres, -(-len(centres) // 1_000))
    ]
    return np.concatenate(nearest)


def _whitening(vectors: Floats, owners: Integers) -> Floats:
    """An affine map that shrinks the directions in which synonyms differ, such as language.

    Its last row is the offset. With few synonyms it only centres. Results have a length near 1.
    """
    spread = vectors - _means(vectors, owners)[owners]
    variances, axes = np.linalg.eigh(spread.T.astype(np.float64) @ spread)
    matrix = axes / np.sqrt(variances + 0.1 * variances.mean() + 0.2)
    mean = vectors.sum(axis=0) / (len(vectors) + 10)
    matrix /= np.linalg.norm((vectors - mean) @ matrix.astype(np.float32), axis=1).mean()
    return np.vstack([matrix, -mean @ matrix]).astype(np.float32)
