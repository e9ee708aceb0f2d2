"""A table of places, which turns a town or a code into coordinates and a region."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from muse_jobs.errors import InvalidInputError
from muse_jobs.features.geography import EARTH_RADIUS_KM, cosine_of, positions
from muse_jobs.features.terms import fold
from muse_jobs.io.tables.dataset import is_filled
from muse_jobs.io.tables.opening import TableSource, path_of
from muse_jobs.io.tables.parsing.cells import POLARS_TYPES
from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.io.tables.reading import read_table
from muse_jobs.numeric.arrays import Doubles
from muse_jobs.places.addresses import Address, Point
from muse_jobs.places.countries import (
    country_code,
    fits_postal_codes,
    french_departments,
    state_of,
    states_in,
)
from muse_jobs.places.world import world
from muse_jobs.schema.columns import Column, Kind, Schema

_ONE_PLACE_KM = 15
_NEIGHBOURS_KM = 5
_COLUMNS = {
    Column("code"): (),
    Column("postal_code", Kind.LIST): ("code_postal",),
    Column("town"): ("nom",),
    Column("department"): ("departement",),
    Column("region"): (),
    Column("country"): (),
    Column("population", Kind.NUMBER, high=2e9): (),
    Column("latitude", Kind.NUMBER, low=-90, high=90, never_thousands=True): ("lat",),
    Column("longitude", Kind.NUMBER, low=-180, high=180, never_thousands=True): ("lon",),
}
"""Each column, with the other names that French lists of communes give it."""
_SCHEMA = Schema(
    "places",
    tuple(
        replace(column, name=name)
        for column, others in _COLUMNS.items()
        for name in (column.name, *others)
    ),
)
_KEYS = "code", "postal_code", "town", "department", "region", "country"
_NORMALISATIONS = [
    (re.compile(r"[\W_]+"), " "),
    (re.compile("œ"), "oe"),
    (re.compile(r"\bst(e?)\b"), r"saint\1"),
    (re.compile(r" cedex\b.*"), ""),
    (re.compile(r" 0?(\d\d?)(?:er|e|eme)?(?: arrondissement)?$"), r" \1"),
]


def are_within(kilometres: float, centre: Point, points: Sequence[Point]) -> bool:
    return bool((_positions(points) @ _positions([centre])[0] >= cosine_of(kilometres)).all())


def centre_of(points: Sequence[Point]) -> Point | None:
    """The centre of the points, or `None` if they are too far apart to count as one place."""
    if len(points) == 1:
        return Point(*(round(each, 6) for each in points[0]))
    centre = Point(*np.mean(points, axis=0).round(6).tolist())
    return centre if are_within(_ONE_PLACE_KM, centre, points) else None


def only(values: Iterable[str | None]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def read_places(source: TableSource) -> pl.DataFrame:
    """With every column, under our names."""
    given, path = read_table(source, _SCHEMA), path_of(source, _SCHEMA)
    table = given.select(_merged(given, column, path) for column in _COLUMNS)
    if table["latitude"].is_null().all() or table["longitude"].is_null().all():
        raise InvalidInputError(f"{path}: a table of places needs latitude and longitude")
    if not any(is_filled(table[key]).any() for key in ("code", "postal_code", "town")):
        raise InvalidInputError(f"{path}: a table of places needs town, code or postal_code")
    return table


class Places:
    def __init__(self, table: pl.DataFrame) -> None:
        self._regions = table["region"].to_list()
        located = table.with_row_index().drop_nulls(["latitude", "longitude"])
        self._points = {
            row: Point(*point) for row, *point in located["index", "latitude", "longitude"].rows()
        }
        self._rows = {key: _index(table[key], key) for key in _KEYS}
        self._names = defaultdict[int, str](str)
        self._names.update((row, name) for name, rows in self._rows["town"].items() for row in rows)
        self._in_country = lru_cache(512)(self._rows_in_country)
        self._in_region = lru_cache(512)(self._rows_in_region)

    @cached_property
    def states(self) -> set[str]:
        """Those that the table names, or else those that hold a twentieth of its places."""
        if named := self._rows["country"]:
            return set(map(state_of, named))
        states, counts = np.unique(world().states_at(self._tree[0].data), return_counts=True)
        return set(states[counts >= counts.sum() / 20].tolist())

    def has_code_of(self, address: Address) -> bool:
        return any(self._having(key, getattr(address, key)) for key in ("code", "postal_code"))

    def point_of(self, address: Address) -> Point:
        points = [self._points[row] for row in self.towns(address) if row in self._points]
        if not points:
            has_town = address.code or address.postal_code or address.town
            raise UnreadableError("is not in the table of places" if has_town else "names no town")
        if (centre := centre_of(points)) is None:
            raise UnreadableError("fits several places in the table")
        return centre

    def region_of(self, address: Address, point: Point | None) -> str | None:
        """The one region of the places that fit the address, or else of those around `point`."""
        rows = self.towns(address)
        if not rows:
            area = replace(address, region=address.region or address.label)
            if address.town and not address.country:  # An unknown town may be abroad.
                area = replace(area, postal_code=None)
            wide = self._in_department(area) or self._having("region", area.region)
            rows = self._narrowed(wide or self._in_region(area.region), area)
        region = only(self._regions[row] for row in rows)
        return region or (only(self._regions[row] for row in self._near(point)) if point else None)

    def towns(self, address: Address) -> set[int]:
        """The rows that fit the address."""
        if coded := self._having("code", address.code):
            return coded
        town = lookup_key("town", address.town or "")
        named = self._having("town", address.locality) or self._having("town", address.town)
        # A table may lack a city's districts, such as `Lyon 3e`.
        named = named or self._having("town", town.rstrip("0123456789"))
        if not (posted := self._having("postal_code", address.postal_code)):
            return self._narrowed(named, address)
        if named:
            districts = {row for row in posted if self._names[row].rstrip("0123456789") == town}
            posted = named & posted or districts
        elif town and not address.country and (states := world().states_with(town)):
            posted = self._in_any(states, posted)  # Berlin's 10115 is a French code too.
        return self._in_its_country(posted, address)

    def _narrowed(self, rows: set[int], address: Address) -> set[int]:
        """A region has many spellings, so one that nobody knows rules nothing out."""
        in_region, region = self._in_region(address.region), address.region
        is_known = region and self._rows["department"] and self.states == {"FR"}
        if in_region or (is_known and french_departments(region or "")):
            rows = rows & in_region
        if self._rows["department"] and self._department_of(address):
            in_department = self._in_department(address)
            rows = (
                rows & in_department if address.department else self._if_french(rows, in_department)
            )
        return self._in_its_country(rows, address)

    def _in_its_country(self, rows: set[int], address: Address) -> set[int]:
        """With no country given, the region and the postal code may show that it is another."""
        if address.country:
            return self._in_any({address.country}, rows)
        region, postal_code = address.region, address.postal_code
        has_other_region = region and not self._in_region(region)
        if has_other_region and (states := states_in(region or "")):
            return self._in_any(states, rows)
        if postal_code and not self._having("postal_code", postal_code):
            if has_other_region and self._rows["postal_code"]:
                return set()
            fitting = {each for each in self.states if fits_postal_codes(each, postal_code)}
            rows = rows if fitting == self.states else self._in_any(fitting, rows)
        return rows

    def _if_french(self, rows: set[int], allowed: set[int]) -> set[int]:
        return (
            rows & allowed if self.states == {"FR"} else rows - (self._in_country("FR") - allowed)
        )

    def _department_of(self, address: Address) -> str | None:
        """A French postal code starts with the department, except for Corsica's two departments."""
        if address.department or not address.postal_code or "FR" not in self.states:
            return address.department
        digits = address.postal_code.replace(" ", "").zfill(5)
        found = re.fullmatch(r"(9[78]\d)\d\d|(?!20)(\d\d)\d{3}", digits)
        return (found[1] or found[2]) if found else None

    def _in_department(self, address: Address) -> set[int]:
        return self._having("department", self._department_of(address))

    def _rows_in_region(self, region: str | None) -> set[int]:
        """A French table may have only numbers, where an ad names its region or department."""
        numbers = french_departments(region) if region and "FR" in self.states else set()
        departments = (self._having("department", each) for each in {region, *numbers})
        return self._having("region", region).union(*departments)

    def _in_any(self, countries: set[str], rows: set[int]) -> set[int]:
        return set().union(*(rows & self._in_country(each) for each in countries if rows))

    def _rows_in_country(self, country: str) -> set[int]:
        """A table may count Réunion as France, or name no countries. Then the map decides."""
        named = self._rows["country"]
        within = [rows for code, rows in named.items() if country in (code, state_of(code))]
        if within or (named and state_of(country) not in named):
            return set().union(*within)
        tree, rows = self._tree
        if not named and self.states == {country}:
            return set(range(len(self._regions)))
        near = world().may_be_in(country, tree.data)
        is_next_door = len(self.states) == 1 and state_of(country) not in self.states
        return set() if is_next_door and not near.all() else set(compress(rows, near))

    def _having(self, key: str, value: str | None) -> set[int]:
        return self._rows[key].get(lookup_key(key, value), set()) if value else set()

    def _near(self, point: Point) -> list[int]:
        tree, rows = self._tree
        near = tree.query_ball_point(_positions([point])[0], _NEIGHBOURS_KM / EARTH_RADIUS_KM)
        return [rows[each] for each in near]

    @cached_property
    def _tree(self) -> tuple[KDTree, list[int]]:
        return KDTree(_positions(list(self._points.values()))), list(self._points)


def _merged(table: pl.DataFrame, column: Column, path: Path) -> pl.Expr:
    names = [name for name in (column.name, *_COLUMNS[column]) if name in table.columns]
    if len(names) > 1:
        raise InvalidInputError(f"{path}: both {names[0]} and {names[1]}; keep one")
    values = (
        pl.col(names[0]) if names else pl.repeat(None, pl.len(), dtype=POLARS_TYPES[column.kind])
    )
    return values.alias(column.name)


def _index(values: pl.Series, key: str) -> dict[str, set[int]]:
    rows = defaultdict(set)
    for row, value in enumerate(values.to_list()):
        for each in [value] if isinstance(value, str) else value or ():
            rows[lookup_key(key, each)].add(row)
    return dict(rows)


@lru_cache(maxsize=4_096)
def lookup_key(key: str, value: str) -> str:
    """What is compared of a value in the column `key`: `St-Denis` is `saintdenis`."""
    if key == "country":
        return country_code(value)
    text = fold(value).removesuffix(".0")
    for pattern, replacement in _NORMALISATIONS if key == "town" else _NORMALISATIONS[:1]:
        text = pattern.sub(replacement, text).strip()
    text = text.replace(" ", "")
    return text if key == "town" else text.lstrip("0") or text  # Spreadsheets drop leading zeros.


def _positions(points: Sequence[Point]) -> Doubles:
    return positions(*np.array(points, np.float64).T)
