"""What speaks for each skill in a sentence: its meaning, its words, and how common it is."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import polars as pl
from scipy.sparse import csc_array

from muse_jobs.numeric.arrays import Floats, Integers
from muse_jobs.skills.sentences import spans_of, stems_of
from muse_jobs.text.encoder import TextEncoder, unit

_LONGEST_MENTION = 8
_ROOT_LETTERS = 6
"""Words that start alike count as one, such as `develop` and `development`."""
_SPAN_SHARPNESS = 20.0
_SCORE_OF_NO_SKILL = 0.6
"""It competes for each span too, or a small taxonomy would find a skill in every one."""


@dataclass(frozen=True)
class Wording:
    """The words of the skills' labels."""

    table: pl.DataFrame
    """In order of `owner`, a skill's number: a label's `stems`, and if it is `preferred`."""

    @cached_property
    def skills(self) -> int:
        return int(self._owners[-1]) + 1

    def mentions(self, sentence: str) -> Floats:
        """[2, skills]: 1 where the sentence has a preferred label word for word, or another."""
        stems, found = stems_of(sentence), np.zeros((2, self.skills), np.float32)
        for start in range(len(stems)):
            for stop in range(start + 1, min(start + _LONGEST_MENTION, len(stems)) + 1):
                for owner, preferred in self._by_phrase.get(" ".join(stems[start:stop]), ()):
                    found[int(not preferred), owner] = 1
        return found

    def overlaps(self, sentence: str) -> Floats:
        """[2, skills]: the share of a label's IDF that the sentence has, and that by its size."""
        columns, weights, totals = self._roots
        roots = {stem[:_ROOT_LETTERS] for stem in stems_of(sentence)}
        shared = weights[:, sorted(columns[root] for root in roots if root in columns)].sum(axis=1)
        rows, found = np.flatnonzero(shared), np.zeros((2, self.skills), np.float32)
        shares = shared[rows] / totals[rows]
        np.maximum.at(found[0], self._owners[rows], shares)
        np.maximum.at(found[1], self._owners[rows], shares * np.sqrt(shared[rows]) / 3)
        return found

    @cached_property
    def _owners(self) -> Integers:
        return self.table["owner"].to_numpy()

    @cached_property
    def _by_phrase(self) -> dict[str, list[tuple[int, bool]]]:
        found = defaultdict(list)
        for stems, owner, preferred in self.table["stems", "owner", "preferred"].rows():
            found[stems].append((owner, preferred))
        return dict(found)

    @cached_property
    def _roots(self) -> tuple[dict[str, int], csc_array, Floats]:
        """Each root's column, the [labels, roots] matrix of IDF, and the sum of each row."""
        uses = self.table.with_row_index("row").select("row", "owner", root="stems")
        uses = uses.with_columns(pl.col("root").str.split(" ")).explode("root")
        uses = uses.with_columns(pl.col("root").str.head(_ROOT_LETTERS)).unique(maintain_order=True)
        users = pl.col("owner").n_unique().over("root")
        uses = uses.with_columns(
            column=pl.col("root").rank("dense") - 1, idf=(1 + self.skills / users).log()
        )
        places = uses["row"].to_numpy(), uses["column"].to_numpy()
        weights = csc_array((uses["idf"].to_numpy().astype(np.float32), places))
        return dict(uses["root", "column"].unique().rows()), weights, weights.sum(axis=1)


@dataclass(frozen=True)
class Meaning:
    """The encoder's view of the skills."""

    encoder: TextEncoder
    mean: Floats
    """Of the encoder's vectors. It is taken from each, since all texts share much of it."""
    vectors: Floats
    """[skills, width]: the mean of three unit vectors: of the preferred labels, of all the labels,
    and of the description."""
    priors: Floats
    """[priors, skills]: what speaks for a skill whatever the sentence."""
    boilerplate: Floats
    """[phrases, width]: what texts say of pay, hours and the like. These compete with skills."""

    def embed(self, sentences: Iterable[str]) -> dict[str, Floats]:
        """The vector of each span. The encoder is half as fast again on many at once."""
        spans = list(dict.fromkeys(chain(*map(spans_of, sentences))))
        vectors = unit(self.encoder.encode(spans) - self.mean) if spans else ()
        return dict(zip(spans, vectors, strict=True))

    def compare(self, sentences: Sequence[str], embedded: Mapping[str, Floats]) -> Iterator[Floats]:
        """[2 + priors, skills] for each: the sentence's likeness, less any lead of boilerplate,
        and the log of the skill's best share of a span for which all compete."""
        spans = list(map(spans_of, sentences))
        rows = {span: row for row, span in enumerate(dict.fromkeys(chain(*spans)))}
        vectors = np.stack([embedded[span] for span in rows])
        scores, others = vectors @ self.vectors.T, vectors @ self.boilerplate.T
        rivals = sum(
            np.exp(_SPAN_SHARPNESS * (each - _SCORE_OF_NO_SKILL)).sum(axis=1, keepdims=True)
            for each in (scores, others)
        )
        shares = scores - _SCORE_OF_NO_SKILL - np.log1p(rivals) / _SPAN_SHARPNESS
        for own in spans:
            own_rows, whole = [rows[span] for span in own], rows[own[0]]
            likeness = scores[whole] - max(others[whole].max() - scores[whole].max(), 0)
            yield np.vstack([likeness, shares[own_rows].max(axis=0), self.priors])
