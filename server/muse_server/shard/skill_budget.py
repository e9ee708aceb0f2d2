"""Bounding the time that following the log spends on inferring skills."""

import time
from dataclasses import replace

from muse_jobs.features.inferred_skills import (
    INFERRED_SKILLS,
    UNREAD,
    SkillInference,
    Skills,
    text_digest,
    texts_to_read,
)
from muse_jobs.schema.table import Table

SECONDS = 0.5


class SkillBudget:
    """A text can take a second, so a large sync would hold up every later write for hours."""

    def __init__(self) -> None:
        self._left = SECONDS
        self.unread: list[str] = []
        """The ids of the ads that must be indexed again."""

    def fill(self, ads: Table, inference: SkillInference) -> Table:
        """Once the time is spent, an ad with a new text has no skills for now."""
        found: list[Skills | None] = [None] * ads.size
        ad_ids = ads.texts("ad_id")
        for row, text in texts_to_read(ads).items():
            if self._left > 0 or inference.cached([text_digest(text)]):
                started = time.monotonic()
                found[row] = inference.skills_of(text)
                self._left -= time.monotonic() - started
            else:
                found[row] = UNREAD
                self.unread.append(str(ad_ids[row]))
        return replace(ads, columns={**ads.columns, INFERRED_SKILLS: found})
