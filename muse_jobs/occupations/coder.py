"""The occupation coder: occupations from titles, skills from texts, and text embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np

from muse_jobs.features.featuriser import TEXT_EMBEDDING
from muse_jobs.features.inferred_skills import SkillInference
from muse_jobs.model.folder import SKILLS_FOLDER, TITLES_FOLDER, Model
from muse_jobs.model.runtimes import Runtime
from muse_jobs.model.signature import TITLE_ENCODER
from muse_jobs.numeric.arrays import Floats
from muse_jobs.occupations.matcher import Matcher
from muse_jobs.occupations.stored import read_matcher
from muse_jobs.schema.table import Table
from muse_jobs.skills.matcher import SkillMatcher
from muse_jobs.skills.stored import read_skill_matcher
from muse_jobs.text.encoder import TextEncoder

TITLE_IS_CODED = "title_is_coded"
"""A column that is true where the title has been matched already, perhaps in vain."""
_TEXT_WEIGHT = 0.5
_TEXT_CHARACTERS = 2_000
"""More than the encoder's 128 tokens hold."""


@dataclass(frozen=True)
class OccupationCoder:
    """The matchers and the encoder load on first use. With none, a table is left as it is."""

    open_matcher: Callable[[TextEncoder | None], Matcher] | None = None
    open_encoder: Callable[[], TextEncoder] | None = None
    """Both matchers call it, and must get the same encoder."""
    text_vectors: bool = False
    skills_folder: Path | None = None
    skill_matcher_id: str | None = None

    @classmethod
    def of(cls, model: Model, runtime: Runtime) -> Self:
        card, folder = model.card, model.served.folder / TITLES_FOLDER
        network = partial(runtime.run, TITLE_ENCODER)
        return cls(
            partial(read_matcher, folder) if card.has_taxonomy else None,
            cache(partial(TextEncoder.open, folder, network)) if card.has_encoder else None,
            model.featuriser.text_width > 0,
            model.served.folder / SKILLS_FOLDER if card.skill_matcher else None,
            card.skill_matcher,
        )

    @cached_property
    def matcher(self) -> Matcher | None:
        return self.open_matcher(self.encoder) if self.open_matcher else None

    @cached_property
    def encoder(self) -> TextEncoder | None:
        return self.open_encoder() if self.open_encoder else None

    @cached_property
    def open_skill_matcher(self) -> Callable[[], SkillMatcher]:
        """It does not refer to the coder, so an old release is freed without a collection."""
        folder, encoder = self.skills_folder, self.open_encoder
        assert folder is not None
        return cache(lambda: read_skill_matcher(folder, encoder() if encoder else None))

    @cached_property
    def skills(self) -> SkillInference | None:
        if self.skill_matcher_id is None:
            return None
        matcher = self.open_skill_matcher
        return SkillInference(
            self.skill_matcher_id,
            lambda texts: [[each.skill for each in found] for found in matcher().find(texts)],
        )

    def with_skills(self, table: Table) -> Table:
        return self.skills.fill(table) if self.skills else table

    def __call__(self, table: Table) -> Table:
        """Fills in the `occupation` and `skills` of rows with none, and adds text embeddings."""
        columns = dict(self.with_skills(table).columns)
        titles, codes = table.texts("title"), table.texts("occupation")
        titles_left = [
            None if code or is_coded else title
            for title, code, is_coded in zip(
                titles, codes, table.texts(TITLE_IS_CODED), strict=True
            )
        ]
        uncoded = set(filter(None, titles_left))
        if uncoded and self.matcher:
            matches = zip(uncoded, self.matcher.matches(list(uncoded)), strict=True)
            found = {title: match.occupation for title, match in matches if match}
            columns["occupation"] = [
                code or found.get(title or "")
                for title, code in zip(titles_left, codes, strict=True)
            ]
        if self.text_vectors:
            columns[TEXT_EMBEDDING] = self._text_embeddings(titles, table.texts("text"))
        return replace(table, columns=columns)

    def _text_embeddings(
        self, titles: Sequence[str | None], texts: Sequence[str | None]
    ) -> list[Floats | None]:
        assert self.encoder is not None
        texts = [text and text[:_TEXT_CHARACTERS] for text in texts]
        distinct = list({each for each in (*titles, *texts) if each})
        encoded = self.encoder.encode(distinct) if distinct else ()
        vectors = dict(zip(distinct, encoded, strict=True))
        return [
            vectors.get(title or "", 0) + np.float32(_TEXT_WEIGHT) * vectors.get(text or "", 0)
            if title or text
            else None
            for title, text in zip(titles, texts, strict=True)
        ]
