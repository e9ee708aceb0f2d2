"""The skills that were inferred for a segment's ads, found again by the digest of the text."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, vstack

from muse_jobs.features.inferred_skills import INFERRED_SKILLS, UNREAD, Skills, text_digest
from muse_jobs.numeric.arrays import Array, Integers
from muse_jobs.schema.columns import SKILLS
from muse_jobs.schema.table import Table


@dataclass(frozen=True)
class IndexedSkills:
    digests: Integers
    """[ads]. It is 0 where no text was read."""
    codes: csr_array
    """[ads, ranks], into `names`."""
    names: Array
    """Sorted UTF-8. The first is empty, so no code is 0."""

    @classmethod
    def of(cls, ads: Table) -> Self:
        rows = zip(ads.texts("text"), ads.texts(INFERRED_SKILLS), strict=True)
        digests = [
            0 if not text or found is None or found is UNREAD else text_digest(text)
            for text, found in rows
        ]
        lists = ads.lists(INFERRED_SKILLS)
        names = sorted({""}.union(*lists))
        code_of = {name: code for code, name in enumerate(names)}
        arrays = (
            np.array([code_of[skill] for each in lists for skill in each], np.int32),
            np.array([rank for each in lists for rank in range(len(each))], np.int32),
            np.cumsum([0, *map(len, lists)], dtype=np.int32),
        )
        return cls(
            np.array(digests, np.int64),
            csr_array(arrays, shape=(ads.size, SKILLS.items)),
            np.array([name.encode() for name in names], np.bytes_),
        )

    @classmethod
    def merged(cls, parts: Sequence[tuple[Self, Integers]], order: Integers) -> Self:
        """The given rows of each part, one after another, and then put in `order`."""
        names = np.unique(np.concatenate([part.names for part, _ in parts]))
        blocks = []
        for part, rows in parts:
            blocks.append(block := part.codes[rows])
            block.data = names.searchsorted(part.names).astype(np.int32)[block.data]
        digests = np.concatenate([part.digests[rows] for part, rows in parts])
        return cls(digests[order], vstack(blocks, format="csr")[order], names)

    def get(self, digests: Collection[int]) -> dict[int, Skills]:
        rows = np.flatnonzero(np.isin(self.digests, np.array(list(digests), np.int64)))
        offsets, codes = self.codes.indptr, self.codes.data
        return {
            digest: [name.decode() for name in self.names[codes[offsets[row] : offsets[row + 1]]]]
            for digest, row in dict(zip(self.digests[rows].tolist(), rows, strict=True)).items()
        }
