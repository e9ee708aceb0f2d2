"""Learning a space in which the labels of one occupation lie together."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, embedding_bag, normalize

from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.text.encoder import unit
from muse_jobs.text.ngrams import gram_checksums
from muse_training.occupations.centres import centres_of

_WIDTH = 256
"""With no encoder. Else the width is the encoder's."""
_HIDDEN = 1_024
_MOST_GRAMS = 200_000
_BATCH = 512
_FEWEST_STEPS = 16
_GRAM_DROPOUT, _EMBEDDING_DROPOUT = 0.35, 0.2
_GRAMS_BESIDE_AN_ENCODER = 0.3
"""The length of a text's n-gram vector at the start, when its embedding's is 1."""


class SynonymSpace(nn.Module):
    """Trained to tell each label's occupation by its cosine with that occupation's centre.

    A label's vector is the sum of its n-grams' rows, of a residual MLP over its embedding, or of
    both. The MLP starts as the identity, so a small taxonomy leaves the encoder as it was.
    """

    def __init__(
        self, owners: Integers, bags: csr_array | None, embeddings: Floats | None, rows: Integers
    ) -> None:
        """The centres start from the labels in `rows`."""
        super().__init__()
        torch.manual_seed(0)
        self._rng = np.random.default_rng(0)
        self._owners, self._bags, self._embeddings = owners, bags, embeddings
        width = _WIDTH if embeddings is None else embeddings.shape[1]
        self._sharpness, self._rate = (12.0, 3e-3) if embeddings is None else (10.0, 2e-3)
        self._optimisers: list[torch.optim.Optimizer] = []
        dense: list[nn.Parameter] = []
        if embeddings is not None:
            self.linear = nn.Parameter(torch.eye(width))
            self.hidden = nn.Linear(width, _HIDDEN)
            self.output = nn.Parameter(torch.zeros(_HIDDEN, width))
            dense += [self.linear, *self.hidden.parameters(), self.output]
        if bags is not None:
            self.table = nn.Embedding(bags.shape[1], width, sparse=True)
            length = 1 if embeddings is None else _GRAMS_BESIDE_AN_ENCODER
            self.table.weight.data *= length / width**0.5
            self._optimisers.append(torch.optim.SparseAdam(self.table.parameters(), self._rate))
        self.centres = nn.Parameter(torch.tensor(centres_of(self.vectors(rows), owners[rows])))
        self._optimisers.append(torch.optim.Adam([self.centres, *dense], self._rate, fused=True))

    def forward(self, rows: Integers) -> Tensor:
        parts = []
        if self._bags is not None:
            bags = self._bags[rows]
            # Each n-gram is fetched once, which makes the sparse gradient several times smaller.
            ids, places = torch.tensor(bags.indices).long().unique(return_inverse=True)
            weights = dropout(torch.tensor(bags.data), _GRAM_DROPOUT, self.training)
            offsets = torch.tensor(bags.indptr[:-1]).long()
            parts.append(
                embedding_bag(
                    places, self.table(ids), offsets, mode="sum", per_sample_weights=weights
                )
            )
        if self._embeddings is not None:
            given = dropout(torch.tensor(self._embeddings[rows]), _EMBEDDING_DROPOUT, self.training)
            scale = given.shape[1] ** 0.5  # The MLP sees components of about 1.
            parts += [given @ self.linear, self.hidden(given * scale).relu() @ self.output / scale]
        return normalize(torch.stack(parts).sum(0))

    def learn(self, rows: Integers, *, is_last: bool) -> None:
        """One epoch. In the last, the MLP's learning rate falls to zero."""
        self.train()
        steps = -(-len(rows) // _BATCH)
        if self._embeddings is None:
            steps = max(steps, min(_FEWEST_STEPS, len(rows)))
        for step, batch in enumerate(np.array_split(self._rng.permutation(rows), steps)):
            if is_last and self._embeddings is not None:
                self._optimisers[-1].param_groups[0]["lr"] = self._rate * (1 - step / steps)
            logits = self._sharpness * self(batch) @ normalize(self.centres).T
            self.zero_grad()
            cross_entropy(logits, torch.tensor(self._owners[batch])).backward()
            for optimiser in self._optimisers:
                optimiser.step()

    @torch.no_grad()
    def vectors(self, rows: Integers) -> Floats:
        batches = np.array_split(rows, -(-len(rows) // 10_000))
        return np.concatenate([self.eval()(batch).numpy() for batch in batches])

    @property
    def learned_centres(self) -> Floats:
        return unit(self.centres.detach().numpy())

    @torch.no_grad()
    def weights(self) -> dict[str, Array]:
        """By the names that the comparers give them."""
        weights = {} if self._bags is None else {"table": self.table.weight}
        if self._embeddings is not None:
            offset = self.hidden.bias / len(self.linear) ** 0.5
            hidden = torch.vstack([self.hidden.weight.T, offset])
            weights |= {"linear": self.linear, "hidden": hidden, "output": self.output}
        return {name: each.detach().numpy() for name, each in weights.items()}


def gram_vocabulary(texts: list[str]) -> tuple[Array, Floats]:
    """The commonest n-grams, sorted, and their IDF."""
    grams, counts = np.unique(gram_checksums(texts)[0], return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_GRAMS])
    return grams[kept], (1 + np.log((1 + len(texts)) / (1 + counts[kept]))).astype(np.float32)
