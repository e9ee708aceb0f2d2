"""Reading a taxonomy: our own table, or an ESCO or ROME download as it is published."""

import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.formats.limits import limit_archive
from muse_jobs.io.tables.opening import SUFFIXES, TableSource
from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.io.tables.reading import read_table
from muse_jobs.schema.columns import TAXONOMY, Column, Schema
from muse_jobs.text.normalising import normalise

UNKNOWN_LANGUAGE = "und"
_ESCO_OCCUPATIONS = "occupations_*"
_ROME_JOBS = "unix_cr_gd_dp_v*"
_ROME_WORK_SETTING = "5"
"""Of the items linked to a ROME job, the type that is a workplace and not a skill."""


@dataclass(frozen=True)
class Taxonomy:
    labels: pl.DataFrame
    """`occupation`, `language`, `label` and `preferred`, sorted, with no row twice."""
    groups: dict[str, str]
    skills: dict[str, list[str]]

    def in_languages(self, languages: Sequence[str]) -> "Taxonomy":
        """An empty list keeps every language."""
        languages = [language.lower() for language in languages]
        present = self.labels["language"].unique().sort()
        for language in languages:
            if language not in present:
                raise InvalidInputError(
                    f"the taxonomy has no label in {language!r}; it has {', '.join(present)}"
                )
        return self.where(pl.col("language").is_in(languages)) if languages else self

    def where(self, kept: pl.Expr | pl.Series) -> "Taxonomy":
        return replace(self, labels=self.labels.filter(kept))


def read_taxonomy(path: TableSource) -> Taxonomy:
    if isinstance(path, pl.DataFrame):
        return _assemble(*_read_own(path))
    if path.suffix.lower() == ".zip" and path.is_file():
        with tempfile.TemporaryDirectory(prefix=f"{path.name}-") as folder:
            try:
                with zipfile.ZipFile(path) as archive:
                    limit_archive(archive)
                    archive.extractall(folder)
            # RuntimeError is for a password, or for a way of packing that Python lacks.
            except (zipfile.BadZipFile, zlib.error, RuntimeError, UnreadableError) as error:
                raise InvalidInputError(f"{path}: cannot be read: {error}") from error
            return _assemble(*_read_folder(Path(folder), path))
    if path.is_dir():
        return _assemble(*_read_folder(path, path))
    if _is_named(path, _ESCO_OCCUPATIONS) and _language_of(path):
        return _assemble(*_read_esco([path]))
    return _assemble(*_read_own(path))


Parts = tuple[pl.DataFrame, pl.DataFrame | None]
"""Labels with their `group`, of which an occupation's first counts; and `occupation`, `skill`."""


def _read_folder(folder: Path, shown: Path) -> Parts:
    if own := _files(folder, "taxonomy.*"):
        if len(own) > 1:
            raise InvalidInputError(f"{shown}: both {own[0].name} and {own[1].name}; keep one")
        return _read_own(own[0])
    if occupations := list(filter(_language_of, _files(folder, _ESCO_OCCUPATIONS))):
        return _read_esco(occupations)
    if _files(folder, _ROME_JOBS):
        return _read_rome(folder, shown)
    raise InvalidInputError(
        f"{shown}: not a taxonomy: it has no table named taxonomy, "
        f"no ESCO {_ESCO_OCCUPATIONS}.csv and no ROME {_ROME_JOBS}.csv"
    )


def _read_own(source: TableSource) -> Parts:
    table = read_table(source, TAXONOMY)
    if "skills" not in table.columns:
        return table, None
    return table, table.select("occupation", skill="skills").explode("skill")


def _read_esco(paths: Sequence[Path]) -> Parts:
    parts = []
    for path in paths:
        optional = "altlabels", "hiddenlabels", "iscogroup", "modifieddate"
        table = _read(path, ("concepturi", "preferredlabel"), optional)
        shared = {
            "occupation": pl.col("concepturi"),
            "language": pl.lit(_language_of(path)),
            "group": pl.col("iscogroup").str.zfill(4),  # Spreadsheets drop a leading 0.
            "modified": pl.col("modifieddate"),
        }
        parts.append(table.select(**shared, label="preferredlabel", preferred=True))
        for column in ("altlabels", "hiddenlabels"):
            others = pl.col(column).str.replace_all("|", "\n", literal=True).str.split("\n")
            parts.append(table.select(**shared, label=others, preferred=False).explode("label"))
    # Releases move occupations between groups, so among files of several the newest decides.
    labels = pl.concat(parts).sort("modified", "group", descending=True, nulls_last=True)
    relations = _files(paths[0].parent, "occupationSkillRelations*")
    if not relations:
        return labels, None
    links = _read(relations[0], ("occupationuri", "relationtype", "skilluri"))
    essential = links.filter(relationtype="essential")
    return labels, essential.select(occupation="occupationuri", skill="skilluri")


def _read_rome(folder: Path, shown: Path) -> Parts:
    def table(pattern: str, *columns: str) -> pl.DataFrame:
        found = _files(folder, pattern)
        # The download has each file in two encodings.
        found = [path for path in found if "utf8" in path.name] or found
        if len(found) != 1:
            raise InvalidInputError(f"{shown}: needs one ROME {pattern}.csv, and has {len(found)}")
        return _read(found[0], columns).rename({"code_rome": "occupation"}, strict=False)

    jobs = table(_ROME_JOBS, "code_rome", "libelle_rome")
    titles = table("unix_referentiel_appellation_v*", "code_rome", "libelle_appellation_long")
    labels = pl.concat(
        [
            jobs.select("occupation", label="libelle_rome", preferred=True),
            titles.select("occupation", label="libelle_appellation_long", preferred=False),
        ]
    ).with_columns(
        pl.col("label").str.replace_all("''", "'"),
        language=pl.lit("fr"),
        group=pl.col("occupation").str.head(3),
    )
    if not _files(folder, "unix_coherence_item_v*"):
        return labels, None
    items = table("unix_item_v*", "code_ogr", "code_type_referentiel")
    items = items.filter(pl.col("code_type_referentiel") != _ROME_WORK_SETTING)
    links = table("unix_coherence_item_v*", "code_rome", "code_ogr")
    return labels, links.join(items, "code_ogr", how="semi").rename({"code_ogr": "skill"})


def _assemble(rows: pl.DataFrame, skills: pl.DataFrame | None) -> Taxonomy:
    def column(name: str, default: object, kind: type[pl.DataType]) -> pl.Expr:
        absent = pl.lit(default, kind)
        return (pl.col(name).fill_null(absent) if name in rows.columns else absent).alias(name)

    rows = rows.drop_nulls("label").with_columns(
        column("language", UNKNOWN_LANGUAGE, pl.String).str.to_lowercase(),
        column("preferred", False, pl.Boolean),
        column("group", None, pl.String),
    )
    rows = rows.with_columns(label=pl.Series([normalise(label) for label in rows["label"]]))
    key = "occupation", "language", "label"
    labels = rows.filter(pl.col("label") != "").group_by(key).agg(pl.max("preferred"))
    groups = rows.drop_nulls("group").unique("occupation", keep="first").sort("occupation")
    by_occupation = {}
    if skills is not None:
        lists = skills.drop_nulls().group_by("occupation").agg(pl.col("skill").unique().sort())
        by_occupation = dict(lists.sort("occupation").rows())
    return Taxonomy(
        labels.sort(key), dict(groups.select("occupation", "group").rows()), by_occupation
    )


def _read(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> pl.DataFrame:
    """These columns as text. An optional one that the file lacks is empty."""
    columns = [
        Column(name, required=name in required, length=50_000) for name in (*required, *optional)
    ]
    table = read_table(path, Schema(TAXONOMY.name, tuple(columns)))
    return table.with_columns(
        pl.lit(None, pl.String).alias(name) for name in optional if name not in table.columns
    )


def _files(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if _is_named(path, pattern))


def _is_named(path: Path, pattern: str) -> bool:
    name = path.name.lower()
    return name.endswith(SUFFIXES) and fnmatchcase(name, pattern.lower())


def _language_of(path: Path) -> str | None:
    """The language in the name of one of ESCO's files, such as occupations_de.csv."""
    language = path.name.partition(".")[0].partition("_")[2]
    return language.lower() if len(language) == 2 and language.isalpha() else None
