"""Fitting a skill matcher to a taxonomy."""

from pathlib import Path

import numpy as np
import polars as pl
from pydantic import BaseModel

from muse_jobs.environment import cache_home
from muse_jobs.errors import InvalidInputError
from muse_jobs.io.manifest import read_manifest, write_manifest
from muse_jobs.numeric.arrays import Floats
from muse_jobs.skills.matcher import SkillMatcher, Weights
from muse_jobs.skills.sentences import stems_of
from muse_jobs.skills.signals import Wording
from muse_jobs.skills.stored import read_skill_matcher, write_skill_matcher
from muse_jobs.text.encoder import unit
from muse_training.occupations.cache import CachedEncoder, cache_key, cached_folder
from muse_training.occupations.centres import centres_of, crowding_of
from muse_training.occupations.taxonomy import Taxonomy, in_languages
from muse_training.occupations.vocabulary import common_names
from muse_training.settings import TitleSettings

# In the order of `SkillMatcher._signals`. docs/results.md says how the first were fitted.
WITH_AN_ENCODER = Weights(
    signals=(0.6, 0, 2.9, 0.4, 7.7, 5.9, 2.7, 2.8, 0.9), lead=0.38, offset=-6.1
)
BY_WORDS_ALONE = Weights(signals=(3, 1.5, 2, 0.1), offset=-3.4)
_HIGHEST_MEANS = np.inf, 0.28, -1.19
"""Each prior is measured from its mean, or from its mean in ESCO if that is lower. A short list
of skills holds only common ones, and is less crowded, which must not make them all likely."""
_KIND = "cached skill matcher"
_ENCODED_LABELS_PER_SKILL = 5
_DESCRIPTION_CHARACTERS = 300
_QUALIFIER = r"\s*\(.*\)"
"""As in `Java (computer programming)`. Texts leave it out."""


class _Entry(BaseModel):
    skills: int


def skill_matcher_of(
    taxonomy: Taxonomy, settings: TitleSettings, *, download: bool = True
) -> SkillMatcher:
    """For finding skills alone, so a taxonomy with none is an error."""
    folder = encoder = None
    if len(taxonomy.skill_labels):
        both = pl.concat([taxonomy.labels, taxonomy.skill_labels], how="diagonal")
        in_languages(both, settings.languages)  # Refuses a language that the taxonomy lacks.
        if settings.matcher.needs_encoder:
            encoder = CachedEncoder.of(settings.encoder_name, download=download)
        folder = fitted_skills(taxonomy, settings, encoder)
    if folder is None:
        raise InvalidInputError(
            "the taxonomy names no skill: give ESCO's skills_*.csv, ROME's whole download, "
            "or a table whose `skills` column has their names"
        )
    return read_skill_matcher(folder, encoder.text_encoder if encoder else None)


def fitted_skills(
    taxonomy: Taxonomy, settings: TitleSettings, encoder: CachedEncoder | None
) -> Path | None:
    """The matcher's folder in the cache, or `None` if the taxonomy names no skill.

    Skills that have no label in the settings' languages keep those that they have.
    """
    wanted = pl.col("language").is_in([language.lower() for language in settings.languages])
    labels = taxonomy.skill_labels.filter(wanted | ~wanted.any().over("skill"))
    bare = labels["label"].str.replace(_QUALIFIER, "")
    stems = pl.Series([" ".join(stems_of(label)) for label in bare], dtype=pl.String)
    order = "skill", ~pl.col("preferred"), pl.col("language") != "en", "language", "label"
    labels = labels.with_columns(stems=stems).filter(pl.col("stems") != "").sort(order)
    if labels.is_empty():
        return None
    labels = labels.with_columns(owner=pl.col("skill").rle_id())

    def fit(draft: Path) -> None:
        names = labels.unique("skill", keep="first", maintain_order=True)
        wording = Wording(labels["owner", "stems", "preferred"].unique(maintain_order=True))
        meaning = _meaning(labels, names, taxonomy, encoder) if encoder else {}
        weights = WITH_AN_ENCODER if encoder else BY_WORDS_ALONE
        write_skill_matcher(draft, names["skill", "label"], wording, meaning, weights)
        write_manifest(draft, _KIND, _Entry(skills=len(names)))

    inputs = labels.write_csv(), taxonomy.skill_descriptions.write_csv()
    key = cache_key(encoder and encoder.folder.name, *inputs)
    folder = cached_folder(cache_home() / "skills" / key, fit)
    read_manifest(folder, _KIND, _Entry)
    return folder


def _meaning(
    labels: pl.DataFrame, names: pl.DataFrame, taxonomy: Taxonomy, encoder: CachedEncoder
) -> dict[str, Floats]:
    """The fields of `Meaning`. A skill with no description has its name in its place."""
    labels = labels.group_by("skill", maintain_order=True).head(_ENCODED_LABELS_PER_SKILL)
    descriptions = taxonomy.skill_descriptions.unique(["skill", "language"], keep="first")
    described = names.join(descriptions, ["skill", "language"], "left", maintain_order="left")
    described = described.select(
        pl.coalesce("description", "label").str.head(_DESCRIPTION_CHARACTERS)
    )
    languages = set(labels["language"])
    common = pl.Series(common_names("skills", languages))
    boilerplate = pl.Series(common_names("boilerplate", languages))
    sources = labels["label"], names["label"], described.to_series(), common, boilerplate
    encoded = encoder.label_vectors(pl.concat(sources).str.to_lowercase().to_list())
    mean = encoded.mean(axis=0)
    of_labels, of_names, of_descriptions, of_common, of_boilerplate = np.split(
        unit(encoded - mean), np.cumsum([len(each) for each in sources])[:-1]
    )
    centres = centres_of(of_labels, labels["owner"].to_numpy())
    vectors = np.mean([centres, of_names, of_descriptions], axis=0)
    words = names["label"].str.count_matches(" ").to_numpy() + 1
    priors = -crowding_of(unit(vectors)), (of_common @ vectors.T).max(axis=0), -np.log(words)
    means = np.minimum([prior.mean() for prior in priors], _HIGHEST_MEANS)
    levels = (np.stack(priors) - means[:, None]).astype(np.float32)
    return {"mean": mean, "vectors": vectors, "priors": levels, "boilerplate": of_boilerplate}
