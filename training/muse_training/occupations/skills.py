"""Fitting a skill matcher to a taxonomy."""

from pathlib import Path

from pydantic import BaseModel

from muse_jobs.io.manifest import write_manifest
from muse_training.occupations.cache import CachedEncoder, cache_home, cache_key, cached_folder
from muse_training.occupations.taxonomy import Taxonomy
from muse_training.settings import TitleSettings


class _Entry(BaseModel):
    skills: int


def fitted_skills(
    taxonomy: Taxonomy, settings: TitleSettings, encoder: CachedEncoder | None
) -> Path | None:
    if taxonomy.skill_labels.is_empty():
        return None

    def fit(draft: Path) -> None:
        taxonomy.skill_labels.write_parquet(draft / "skills.parquet")
        write_manifest(draft, "cached skill matcher", _Entry(skills=len(taxonomy.skill_labels)))

    key = cache_key("mentions", taxonomy.fingerprint, encoder and encoder.folder.name)
    return cached_folder(cache_home() / "skills" / key, fit)
