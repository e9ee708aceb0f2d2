"""A taxonomy of occupations and skills, from our own table or from an ESCO or ROME download."""

import hashlib
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.formats.limits import limit_archive
from muse_jobs.io.tables.opening import TableSource
from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.io.tables.reading import read_table
from muse_jobs.schema.columns import TAXONOMY
from muse_jobs.text.normalising import normalise
from muse_training.occupations import downloads
from muse_training.occupations.downloads import Parts, files_named

UNKNOWN_LANGUAGE = "und"
_ROWS = pl.Schema(
    dict.fromkeys(["code", "language", "label", "description", "group"], pl.String)
    | {"preferred": pl.Boolean}
)
_LIKE_A_CODE = r"^\S*[\d:_]\S*$"
"""A skill in our own table is its own label, unless it and most others look like this."""


@dataclass(frozen=True)
class Taxonomy:
    labels: pl.DataFrame
    """`occupation`, `language`, `label` and `preferred`, sorted, with no row twice."""
    descriptions: pl.DataFrame
    """`occupation`, `language` and `description`."""
    skill_labels: pl.DataFrame
    skill_descriptions: pl.DataFrame
    """These two have `skill` in place of `occupation`."""
    groups: dict[str, str]
    skills: dict[str, list[str]]

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for part in vars(self).values():
            digest.update(
                (part.write_csv() if isinstance(part, pl.DataFrame) else repr(part)).encode()
            )
        return digest.hexdigest()

    def in_languages(self, languages: Sequence[str]) -> Self:
        """Keeps the occupations' labels in these languages. An empty list keeps them all."""
        return replace(self, labels=in_languages(self.labels, languages))

    def where(self, kept: pl.Expr | pl.Series) -> Self:
        return replace(self, labels=self.labels.filter(kept))


def in_languages(labels: pl.DataFrame, languages: Sequence[str]) -> pl.DataFrame:
    languages = [language.lower() for language in languages]
    present = labels["language"].unique().sort()
    for language in languages:
        if language not in present:
            raise InvalidInputError(
                f"the taxonomy has no label in {language!r}; it has {', '.join(present)}"
            )
    return labels.filter(pl.col("language").is_in(languages)) if languages else labels


def read_taxonomy(path: TableSource) -> Taxonomy:
    if isinstance(path, pl.DataFrame):
        return _assemble(_read_own(path))
    if path.suffix.lower() == ".zip" and path.is_file():
        with tempfile.TemporaryDirectory(prefix=f"{path.name}-") as folder:
            try:
                with zipfile.ZipFile(path) as archive:
                    limit_archive(archive)
                    archive.extractall(folder)
            # RuntimeError is for a password, or for a way of packing that Python lacks.
            except (zipfile.BadZipFile, zlib.error, RuntimeError, UnreadableError) as error:
                raise InvalidInputError(f"{path}: cannot be read: {error}") from error
            return _assemble(_read_folder(Path(folder), path))
    if path.is_dir():
        return _assemble(_read_folder(path, path))
    return _assemble(downloads.read_esco([path]) if downloads.is_esco(path) else _read_own(path))


def _read_folder(folder: Path, shown: Path) -> Parts:
    if own := files_named(folder, "taxonomy.*"):
        if len(own) > 1:
            raise InvalidInputError(f"{shown}: both {own[0].name} and {own[1].name}; keep one")
        return _read_own(own[0])
    if esco := list(filter(downloads.is_esco, files_named(folder, "*"))):
        return downloads.read_esco(esco)
    if files_named(folder, downloads.ROME_JOBS):
        return downloads.read_rome(folder, shown)
    if named_like_esco := files_named(folder, downloads.ESCO_OCCUPATIONS):
        return _read_own(*named_like_esco)
    raise InvalidInputError(
        f"{shown}: not a taxonomy: it has no table named taxonomy, "
        f"no ESCO occupations_*.csv or skills_*.csv and no ROME {downloads.ROME_JOBS}.csv"
    )


def _read_own(*sources: TableSource) -> Parts:
    table = pl.concat(map(_own_table, sources), how="diagonal")
    occupations = table.rename({"occupation": "code"})
    if "skills" not in table.columns:
        return Parts(occupations)
    links = table.select("occupation", skill="skills").explode("skill")
    like_a_code = pl.col("skill").str.contains(_LIKE_A_CODE)
    named = links.filter(~like_a_code | (like_a_code.mean() <= 0.5))
    return Parts(occupations, named.select(code="skill", label="skill", preferred=True), links)


def _own_table(source: TableSource) -> pl.DataFrame:
    """A table named occupations_fr.csv is in French, unless it has a `language` column."""
    table = read_table(source, TAXONOMY)
    if isinstance(source, Path) and downloads.is_named(source, downloads.ESCO_OCCUPATIONS):
        named = pl.lit(downloads.language_in_name(source))
        return table.with_columns(language=pl.coalesce(pl.col("^language$"), named))
    return table


def _assemble(parts: Parts) -> Taxonomy:
    occupations, skills = _complete(parts.occupations), _complete(parts.skills)
    groups = occupations.drop_nulls("group").unique("code", keep="first").sort("code")
    by_occupation = {}
    if parts.links is not None:
        lists = parts.links.drop_nulls().group_by("occupation").agg(pl.col("skill").unique().sort())
        by_occupation = dict(lists.sort("occupation").rows())
    return Taxonomy(
        *_labels_and_descriptions(occupations, "occupation"),
        *_labels_and_descriptions(skills, "skill"),
        dict(groups["code", "group"].rows()),
        by_occupation,
    )


def _complete(rows: pl.DataFrame | None) -> pl.DataFrame:
    rows = pl.concat([_ROWS.to_frame(), *([] if rows is None else [rows])], how="diagonal")
    rows = rows.drop_nulls("label")
    return rows.with_columns(
        pl.col("language").fill_null(UNKNOWN_LANGUAGE).str.to_lowercase(),
        pl.col("preferred").fill_null(False),
        label=pl.Series(map(normalise, rows["label"]), dtype=pl.String),
    )


def _labels_and_descriptions(rows: pl.DataFrame, name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    rows, key = rows.rename({"code": name}), (name, "language", "label")
    labels = rows.filter(pl.col("label") != "").group_by(key).agg(pl.max("preferred"))
    descriptions = rows.select(name, "language", "description").drop_nulls().unique()
    return labels.sort(key), descriptions.sort(pl.all())
