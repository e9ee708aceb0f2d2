"""Reading the files of ESCO and ROME as their publishers give them."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.opening import SUFFIXES, open_table, reporting_failure
from muse_jobs.io.tables.reading import read_table
from muse_jobs.schema.columns import TAXONOMY, Column, Schema

ESCO_OCCUPATIONS, ESCO_SKILLS = "occupations_??.*", "skills_??.*"
ROME_JOBS = "unix_cr_gd_dp_v*"
_ROME_3_WORK_SETTING = "5"
"""Of the items linked to a job, the type that is a workplace. In ROME 4, those have no rubric."""


class Parts(NamedTuple):
    """Rows of labels have a `code` and a `label`, and may have a `language`, `preferred`, a
    `description` and a `group`, of which a code's first counts."""

    occupations: pl.DataFrame | None = None
    skills: pl.DataFrame | None = None
    links: pl.DataFrame | None = None
    """`occupation` and `skill`."""


def is_esco(path: Path) -> bool:
    """The header decides, since a user's own table may have the same name."""
    if not (is_named(path, ESCO_OCCUPATIONS) or is_named(path, ESCO_SKILLS)):
        return False
    schema = _schema(("concepturi",))
    with reporting_failure(path, schema, _ignore), open_table(path, schema, _ignore):
        return True
    return False


def read_esco(paths: Sequence[Path]) -> Parts:
    occupations, skills = (
        _esco_labels([path for path in paths if is_named(path, pattern)])
        for pattern in (ESCO_OCCUPATIONS, ESCO_SKILLS)
    )
    relations = files_named(paths[0].parent, "occupationSkillRelations*")
    if not relations:
        return Parts(occupations, skills)
    links = _read(relations[0], ("occupationuri", "relationtype", "skilluri"))
    essential = links.filter(relationtype="essential")
    return Parts(
        occupations, skills, essential.select(occupation="occupationuri", skill="skilluri")
    )


def _esco_labels(paths: Sequence[Path]) -> pl.DataFrame | None:
    parts = []
    for path in paths:
        optional = "altlabels", "hiddenlabels", "iscogroup", "modifieddate", "description"
        table = _read(path, ("concepturi", "preferredlabel"), optional)
        shared = {
            "code": pl.col("concepturi"),
            "language": pl.lit(language_in_name(path)),
            "group": pl.col("iscogroup").str.zfill(4),  # Spreadsheets drop a leading 0.
            "modified": pl.col("modifieddate"),
        }
        parts.append(table.select("description", **shared, label="preferredlabel", preferred=True))
        for column in ("altlabels", "hiddenlabels"):
            others = pl.col(column).str.replace_all("|", "\n", literal=True).str.split("\n")
            parts.append(table.select(**shared, label=others, preferred=False).explode("label"))
    if not parts:
        return None
    # Releases move occupations between groups, so among files of several the newest decides.
    return pl.concat(parts, how="diagonal").sort(
        "modified", "group", descending=True, nulls_last=True
    )


def read_rome(folder: Path, shown: Path) -> Parts:
    """Releases 3 and 4 name these files alike, and differ in their list of items."""

    def table(pattern: str, *columns: str, optional: Sequence[str] = ()) -> pl.DataFrame:
        found = files_named(folder, pattern)
        # The download has each file in two encodings.
        found = [path for path in found if "utf8" in path.name] or found
        if len(found) != 1:
            raise InvalidInputError(f"{shown}: needs one ROME {pattern}.csv, and has {len(found)}")
        return _read(found[0], columns, optional)

    def labels(rows: pl.DataFrame, code: str, label: str, *, preferred: bool) -> pl.DataFrame:
        text = pl.col(label).str.replace_all("''", "'")
        return rows.select(code=code, label=text, language=pl.lit("fr"), preferred=preferred)

    jobs = table(ROME_JOBS, "code_rome", "libelle_rome")
    titles = table("unix_referentiel_appellation_v*", "code_rome", "libelle_appellation_long")
    occupations = pl.concat(
        [
            labels(jobs, "code_rome", "libelle_rome", preferred=True),
            labels(titles, "code_rome", "libelle_appellation_long", preferred=False),
        ]
    ).with_columns(group=pl.col("code").str.head(3))
    if not files_named(folder, "unix_coherence_item_v*"):
        return Parts(occupations)
    kinds = "code_type_referentiel", "code_rubrique"
    items = table("unix_item_v*", "code_ogr", optional=("libelle", *kinds))
    items = items.filter(pl.coalesce(kinds) != _ROME_3_WORK_SETTING)
    links = table("unix_coherence_item_v*", "code_rome", "code_ogr")
    return Parts(
        occupations,
        labels(items, "code_ogr", "libelle", preferred=True),
        links.join(items, "code_ogr", how="semi").select(occupation="code_rome", skill="code_ogr"),
    )


def files_named(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if is_named(path, pattern))


def is_named(path: Path, pattern: str) -> bool:
    name = path.name.lower()
    return name.endswith(SUFFIXES) and fnmatchcase(name, pattern.lower())


def language_in_name(path: Path) -> str:
    """`de`, for occupations_de.csv."""
    return path.name.partition(".")[0][-2:].lower()


def _read(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> pl.DataFrame:
    """These columns as text. An optional one that the file lacks is empty."""
    table = read_table(path, _schema(required, optional))
    return table.with_columns(
        pl.lit(None, pl.String).alias(name) for name in optional if name not in table.columns
    )


def _schema(required: Sequence[str], optional: Sequence[str] = ()) -> Schema:
    names = *required, *optional
    columns = (Column(name, required=name in required, length=50_000) for name in names)
    return Schema(TAXONOMY.name, tuple(columns))


def _ignore(problem: object) -> None:
    """The file's own reader reports it."""
