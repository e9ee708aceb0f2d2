"""A skill matcher as it lies on disk, in the cache or inside a model."""

from pathlib import Path

import polars as pl

from muse_jobs.skills.matcher import SkillMatcher
from muse_jobs.text.encoder import TextEncoder


def read_skill_matcher(folder: Path, encoder: TextEncoder | None) -> SkillMatcher:
    return SkillMatcher(pl.read_parquet(folder / "skills.parquet")["skill", "label"].rows())
