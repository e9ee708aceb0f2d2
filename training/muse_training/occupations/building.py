"""The matcher that some settings describe: taken from the cache, or fitted and put there."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import polars as pl
from pydantic import BaseModel

from muse_jobs.environment import cache_home
from muse_jobs.errors import InvalidInputError
from muse_jobs.features.categories import category_key
from muse_jobs.io.manifest import read_manifest, write_manifest
from muse_jobs.io.tables.opening import TableSource
from muse_jobs.io.tables.reading import read_with_source
from muse_jobs.occupations.matcher import Candidate, Matcher
from muse_jobs.occupations.stored import Choices, read_matcher
from muse_jobs.schema.columns import CODED_TITLES, CORRECTIONS
from muse_jobs.text.normalising import folded
from muse_training.occupations.cache import (
    CachedEncoder,
    cache_key,
    cached_folder,
    forget_unused,
)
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
        coded: pl.DataFrame | None = None,
        *,
        download: bool = True,
    ) -> Self:
        """`coded` has a `title` and an `occupation`. Codes outside the taxonomy are left out."""
        if taxonomy.labels.is_empty():
            raise InvalidInputError("the taxonomy names no occupation")
        corrected = {} if corrections is None else _read_corrections(corrections, taxonomy)
        labels = taxonomy.in_languages(settings.languages).labels
        counts = _counted(coded if settings.matcher.learns else None, labels)
        encoder = None
        if settings.matcher.needs_encoder:
            encoder = CachedEncoder.of(settings.encoder_name, download=download)

        def fit(draft: Path) -> None:
            from muse_training.cluster.devices import own_torch_state
            from muse_training.occupations.fitting import fit_matcher

            with own_torch_state():
                fit_matcher(taxonomy, settings.languages, counts, settings.matcher, encoder, draft)
            write_manifest(draft, _KIND, _Entry(labels=len(labels)))

        inputs = taxonomy.fingerprint, sorted(settings.languages), counts.write_csv()
        key = cache_key(settings.matcher.value, encoder and encoder.folder.name, *inputs)
        folder = cached_folder(cache_home() / "matchers" / key, fit)
        forget_unused(folder.parent)
        read_manifest(folder, _KIND, _Entry)
        return cls(folder, encoder, Choices(threshold=settings.threshold, corrections=corrected))

    @cached_property
    def matcher(self) -> Matcher:
        return read_matcher(
            self.folder, self.encoder.text_encoder if self.encoder else None, self.choices
        )


def read_coded_titles(given: TableSource, taxonomy: Taxonomy) -> pl.DataFrame:
    """Any table with a `title` and an `occupation`, such as one of ads."""
    table, source = read_with_source(given, CODED_TITLES)
    if _counted(table, taxonomy.labels).is_empty():
        raise InvalidInputError(f"{source.path}: none of its occupations is in the taxonomy")
    return table


def _counted(coded: pl.DataFrame | None, labels: pl.DataFrame) -> pl.DataFrame:
    columns = dict.fromkeys(["title", "occupation"], pl.String)
    if coded is None or not set(columns) <= set(coded.columns):
        coded = pl.DataFrame(schema=columns)
    codes = labels["occupation"].unique()
    by_key = {category_key(code): code for code in codes.sort()}
    written = {
        code: by_key.get(category_key(code)) for code in coded["occupation"].drop_nulls().unique()
    }
    known = pl.col("occupation").replace_strict(written, default=None, return_dtype=pl.String)
    rows = coded.select("title", known).drop_nulls()
    return rows.group_by(*columns).len("coded").sort(*columns)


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
