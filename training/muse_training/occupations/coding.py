"""The taxonomy, matchers and encoder that a model trains with, and then carries."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.opening import TableSource
from muse_jobs.model.folder import SKILLS_FOLDER, TITLES_FOLDER, TOKENIZER_FILE, Model
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.model.signature import TITLE_ENCODER
from muse_jobs.occupations.coder import OccupationCoder
from muse_jobs.occupations.stored import CHOICES_FILE
from muse_jobs.text.encoder import DEFAULT_ENCODER, NETWORK_FILE
from muse_training.datasets.featuriser_fitting import SideInformation
from muse_training.occupations.building import FittedMatcher, read_coded_titles
from muse_training.occupations.cache import CachedEncoder, cache_key
from muse_training.occupations.skills import fitted_skills
from muse_training.occupations.taxonomy import Taxonomy, read_taxonomy
from muse_training.settings import TitleSettings


@dataclass(frozen=True)
class OccupationCoding:
    taxonomy: Taxonomy | None = None
    fitted: FittedMatcher | None = None
    encoder: CachedEncoder | None = None
    text_vectors: bool = False
    skills: Path | None = None
    """The skill matcher's folder in the cache."""

    @classmethod
    def of(
        cls,
        source: TableSource | None,
        corrections: TableSource | None,
        settings: TitleSettings,
        *,
        coded: TableSource | None = None,
        ads: pl.DataFrame | None = None,
        download: bool = True,
    ) -> Self:
        """The title matcher also learns from `coded`, and from the `ads` that have a code."""
        for option, table in (("--corrections", corrections), ("--coded", coded)):
            if table is not None and source is None:
                raise InvalidInputError(f"{option} needs --taxonomy")
        taxonomy = fitted = encoder = skills = None
        if source is not None:
            taxonomy = read_taxonomy(source)
            titles = _coded_titles(
                None if coded is None else read_coded_titles(coded, taxonomy), ads
            )
            fitted = FittedMatcher.of(taxonomy, settings, corrections, titles, download=download)
            encoder = fitted.encoder
        if settings.text_vectors and not encoder:
            encoder = CachedEncoder.of(settings.encoder or DEFAULT_ENCODER, download=download)
        if taxonomy and settings.infer_skills:
            skills = fitted_skills(taxonomy, settings, encoder)
        return cls(taxonomy, fitted, encoder, settings.text_vectors, skills)

    @cached_property
    def skill_matcher_id(self) -> str | None:
        """The manifest has each file's checksum, so a fit that came out differently has another."""
        if self.skills is None:
            return None
        manifest = (self.skills / "manifest.json").read_bytes()
        return cache_key(manifest, self.encoder and self.encoder.folder.name)

    @property
    def has_taxonomy(self) -> bool:
        return self.fitted is not None

    @property
    def labels(self) -> Iterable[str]:
        return self.taxonomy.labels["label"] if self.taxonomy else ()

    @property
    def encoder_file(self) -> Path | None:
        return self.encoder.folder / NETWORK_FILE if self.encoder else None

    @property
    def key(self) -> str:
        """It differs whenever a title or a text could be coded differently."""
        matcher = self.fitted and (self.fitted.folder.name, self.fitted.choices)
        tree = self.taxonomy and (self.taxonomy.groups, self.taxonomy.skills)
        return cache_key(
            matcher, tree, self.encoder and self.encoder.folder.name, self.skill_matcher_id
        )

    @cached_property
    def side_information(self) -> SideInformation:
        fitted, encoder = self.fitted, self.encoder
        coder = OccupationCoder(
            (lambda _: fitted.matcher) if fitted else None,
            (lambda: encoder.text_encoder) if encoder else None,
            self.text_vectors,
            self.skills,
            self.skill_matcher_id,
        )
        if self.taxonomy is None:
            return SideInformation(coder)
        return SideInformation(coder, self.taxonomy.groups, self.taxonomy.skills)

    def copy_to(self, model: Path) -> None:
        """Copies all but the encoder's network, which belongs in the model repository."""
        folder, manifests = model / TITLES_FOLDER, shutil.ignore_patterns("manifest.*")
        if self.skills:
            shutil.copytree(self.skills, model / SKILLS_FOLDER, ignore=manifests)
        if self.fitted:
            shutil.copytree(self.fitted.folder, folder, ignore=manifests)
            (folder / CHOICES_FILE).write_text(self.fitted.choices.model_dump_json(), "utf-8")
        if self.encoder:
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.encoder.folder / TOKENIZER_FILE, folder)


@dataclass(frozen=True)
class KeptCoding:
    """The same, as a model holds it. It needs neither the taxonomy's files nor a download."""

    model: Model

    @property
    def skill_matcher_id(self) -> str | None:
        return self.model.card.skill_matcher

    @property
    def has_taxonomy(self) -> bool:
        return self.model.card.has_taxonomy

    @property
    def labels(self) -> Iterable[str]:
        matcher = self.side_information.coder.matcher
        return matcher.labels.table["text"] if matcher else ()

    @property
    def encoder_file(self) -> Path | None:
        return self.model.network_file(TITLE_ENCODER) if self.model.card.has_encoder else None

    @property
    def key(self) -> str:
        return self.model.card.id

    @cached_property
    def side_information(self) -> SideInformation:
        model, featuriser = self.model, self.model.featuriser
        coder = OccupationCoder.of(model, EmbeddedRuntime(model))
        return SideInformation(coder, featuriser.groups, featuriser.default_skills)

    def copy_to(self, model: Path) -> None:
        for name in (TITLES_FOLDER, SKILLS_FOLDER):
            if (self.model.folder / name).is_dir():
                shutil.copytree(self.model.folder / name, model / name)


Coding = OccupationCoding | KeptCoding


def _coded_titles(*tables: pl.DataFrame | None) -> pl.DataFrame | None:
    parts = [
        table.select("title", "occupation").drop_nulls()
        for table in tables
        if table is not None and {"title", "occupation"} <= set(table.columns)
    ]
    return pl.concat(parts) if parts else None
