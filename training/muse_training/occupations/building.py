"""The matcher that some settings describe: taken from the cache, or fitted and put there."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import polars as pl
from pydantic import BaseModel

from muse_jobs.io.manifest import read_manifest, write_manifest
from muse_jobs.io.tables.opening import TableSource
from muse_jobs.io.tables.reading import read_with_source
from muse_jobs.occupations.matcher import Candidate, Matcher
from muse_jobs.occupations.stored import Choices, read_matcher
from muse_jobs.schema.columns import CORRECTIONS
from muse_jobs.text.normalising import folded
from muse_training.occupations.cache import CachedEncoder, cache_home, cache_key, cached_folder
from muse_training.occupations.taxonomy import Taxonomy
from muse_training.settings import TitleSettings

_KIND = "cached matcher"


class _Entry(BaseModel):
    labels: int


@dataclass(frozen=True)
class FittedMatcher:
    folder: Path
    encoder: CachedEncoder | None
    choices: Choices

    @classmethod
    def of(
        cls,
        taxonomy: Taxonomy,
        settings: TitleSettings,
        corrections: TableSource | None = None,
        *,
        download: bool = True,
    ) -> Self:
        corrected = {} if corrections is None else _read_corrections(corrections, taxonomy)
        labels = taxonomy.in_languages(settings.languages).labels
        encoder = None
        if settings.matcher.needs_encoder:
            encoder = CachedEncoder.of(settings.encoder, download=download)

        def fit(draft: Path) -> None:
            from muse_training.cluster.devices import own_torch_state
            from muse_training.occupations.fitting import fit_matcher

            with own_torch_state():
                fit_matcher(labels, settings.matcher, encoder, draft)
            write_manifest(draft, _KIND, _Entry(labels=len(labels)))

        key = cache_key(settings.matcher.value, encoder and encoder.folder.name, labels.write_csv())
        folder = cached_folder(cache_home() / "matchers" / key, fit)
        read_manifest(folder, _KIND, _Entry)
        return cls(folder, encoder, Choices(threshold=settings.threshold, corrections=corrected))

    @cached_property
    def matcher(self) -> Matcher:
        return read_matcher(
            self.folder, self.encoder.text_encoder if self.encoder else None, self.choices
        )


def _read_corrections(given: TableSource, taxonomy: Taxonomy) -> dict[str, Candidate | None]:
    table, source = read_with_source(given, CORRECTIONS)
    by_preference = taxonomy.labels.sort("preferred", descending=True, maintain_order=True)
    names = dict(by_preference.unique("occupation", keep="first")["occupation", "label"].rows())
    codes = table["occupation"]
    source.refuse(~codes.is_in(list(names)), codes, "is not in the taxonomy")
    keyed = table.with_columns(key=pl.Series(map(folded, table["title"]), dtype=pl.String))
    source.refuse(keyed["key"] == "", table["title"], "has no word")
    clash = keyed.select(pl.col("occupation").n_unique().over("key") > 1).to_series()
    source.refuse(clash, table["title"], "is given two occupations")
    return {
        key: Candidate(code, names[code], 1.0) if code else None
        for key, code in keyed["key", "occupation"].rows()
    }
