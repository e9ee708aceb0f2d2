"""Skills for the rows that have a text and list none. Finding them is slow, so it is done once."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from muse_jobs.schema.columns import SKILLS
from muse_jobs.schema.table import Table

INFERRED_SKILLS = "inferred_skills"
"""A column with what was found in a row's text, perhaps nothing. It is `None` if none was read."""
SERVER_CACHE_SIZE = 20_000
_CACHE_SIZE = 500_000

Skills = Sequence[str]
"""Codes, best first."""
UNREAD: Skills = []
"""This very list stands for a text that is to be read later."""


def text_digest(text: str) -> int:
    """A signed 64-bit number."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


def texts_to_read(table: Table) -> dict[int, str]:
    """By row, the texts that still need their skills inferred."""
    rows = zip(*map(table.texts, ("text", "skills", INFERRED_SKILLS)), strict=True)
    return {
        row: text
        for row, (text, listed, inferred) in enumerate(rows)
        if text and not listed and inferred is None
    }


class SkillInference:
    """A skill matcher behind a cache in memory, by the text's digest. Threads may share it."""

    def __init__(self, matcher_id: str, find: Callable[[Sequence[str]], Sequence[Skills]]) -> None:
        self.matcher_id, self._find, self.cache_size = matcher_id, find, _CACHE_SIZE
        self._cache, self._lock = OrderedDict[int, Skills](), threading.Lock()

    def skills_of(self, text: str) -> Skills:
        return self.infer([text])[text_digest(text)]

    def infer(self, texts: Iterable[str]) -> dict[int, Skills]:
        """By digest. Several texts at once take less time each."""
        asked = {text_digest(text): text for text in texts}
        found = self.cached(asked)
        if new := {digest: text for digest, text in asked.items() if digest not in found}:
            lists = (tuple(each[: SKILLS.items]) for each in self._find(list(new.values())))
            self.remember(inferred := dict(zip(new, lists, strict=True)))
            found |= inferred
        return found

    def cached(self, digests: Iterable[int]) -> dict[int, Skills]:
        with self._lock:
            found = {digest: self._cache[digest] for digest in digests if digest in self._cache}
            for digest in found:
                self._cache.move_to_end(digest)
        return found

    def remember(self, found: Mapping[int, Skills]) -> None:
        with self._lock:
            self._cache.update(found)
            while len(self._cache) > self.cache_size:
                self._cache.popitem(last=False)

    def fill(self, table: Table) -> Table:
        """Fills in `skills` and `INFERRED_SKILLS`. A row that brings the latter is not read."""
        if not (texts := texts_to_read(table)) and INFERRED_SKILLS not in table.columns:
            return table
        inferred = [
            self.skills_of(texts[row]) if row in texts else given
            for row, given in enumerate(table.texts(INFERRED_SKILLS))
        ]
        skills = [own or found for own, found in zip(table.texts("skills"), inferred, strict=True)]
        return replace(
            table, columns={**table.columns, "skills": skills, INFERRED_SKILLS: inferred}
        )
