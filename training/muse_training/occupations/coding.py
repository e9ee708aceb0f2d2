"""The taxonomy, matcher and encoder that a model trains with, and then carries."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.opening import TableSource
from muse_jobs.model.folder import TOKENIZER_FILE
from muse_jobs.occupations.coder import OccupationCoder
from muse_jobs.occupations.stored import CHOICES_FILE
from muse_training.datasets.featuriser_fitting import SideInformation
from muse_training.occupations.building import FittedMatcher
from muse_training.occupations.cache import CachedEncoder, cache_key
from muse_training.occupations.taxonomy import Taxonomy, read_taxonomy
from muse_training.settings import TitleSettings


@dataclass(frozen=True)
class OccupationCoding:
    taxonomy: Taxonomy | None = None
    fitted: FittedMatcher | None = None
    encoder: CachedEncoder | None = None
    text_vectors: bool = False

    @classmethod
    def of(
        cls,
        source: TableSource | None,
        corrections: TableSource | None,
        settings: TitleSettings,
        *,
        download: bool = True,
    ) -> Self:
        if corrections is not None and source is None:
            raise InvalidInputError("--corrections needs --taxonomy")
        taxonomy = fitted = encoder = None
        if source is not None:
            taxonomy = read_taxonomy(source)
            fitted = FittedMatcher.of(taxonomy, settings, corrections, download=download)
            encoder = fitted.encoder
        if settings.text_vectors and not encoder:
            encoder = CachedEncoder.of(settings.encoder, download=download)
        return cls(taxonomy, fitted, encoder, settings.text_vectors)

    @property
    def key(self) -> str:
        """It differs whenever a title could be coded differently."""
        matcher = self.fitted and (self.fitted.folder.name, self.fitted.choices)
        tree = self.taxonomy and (self.taxonomy.groups, self.taxonomy.skills)
        return cache_key(matcher, tree, self.encoder and self.encoder.folder.name)

    @property
    def side_information(self) -> SideInformation:
        fitted, encoder = self.fitted, self.encoder
        coder = OccupationCoder(
            (lambda _: fitted.matcher) if fitted else None,
            (lambda: encoder.text_encoder) if encoder else None,
            self.text_vectors,
        )
        if self.taxonomy is None:
            return SideInformation(coder)
        return SideInformation(coder, self.taxonomy.groups, self.taxonomy.skills)

    def copy_to(self, folder: Path) -> None:
        """Copies all but the encoder's network, which belongs in the model repository."""
        if self.fitted:
            shutil.copytree(self.fitted.folder, folder, ignore=shutil.ignore_patterns("manifest.*"))
            (folder / CHOICES_FILE).write_text(self.fitted.choices.model_dump_json(), "utf-8")
        if self.encoder:
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.encoder.folder / TOKENIZER_FILE, folder)
