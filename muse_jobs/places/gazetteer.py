"""The places that a model knows by name, and giving coordinates to the rows that name one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, TypeVar

import polars as pl
from rapidfuzz import process
from rapidfuzz.distance import OSA

from muse_jobs.errors import InvalidInputError
from muse_jobs.places.addresses import Address, Point, address_of
from muse_jobs.places.table import Places, are_within, lookup_key
from muse_jobs.schema.table import Table

_CORRECTED_PLACES = 3_000
"""A typing error is mended only towards this many of the likeliest places."""
_LONG_NAME = 9
_SAME_PLACE_KM = 5
_NOWHERE = ("remote", "anywhere", "teletravail", "homeoffice", "remoto")
_REMEMBERED = 100_000
_Number = TypeVar("_Number", float, pl.Expr)


class PlaceKind(StrEnum):
    TOWN = "town"
    AREA = "area"
    """A region or a department. It has a radius."""
    ABROAD = "abroad"
    """A large city outside the table. Only a query can name one, and learns how far the ads are."""


class Place(NamedTuple):
    name: str
    kind: str
    latitude: float
    longitude: float
    radius_km: float | None
    population: float
    ads_near: int
    """How many of the training ads lay near it."""
    region: str | None

    def holds(self, town: "Place") -> bool:
        """Whether the town lies in this area, or is this place under another name or code."""
        if self.kind == PlaceKind.AREA and self.region and town.region:
            return self.region == town.region
        centre, point = Point(self.latitude, self.longitude), Point(town.latitude, town.longitude)
        return are_within(self.radius_km or _SAME_PLACE_KM, centre, [point])

    @property
    def weight(self) -> float:
        return _weight(self.population, self.ads_near)


@dataclass(frozen=True)
class Gazetteer:
    table: pl.DataFrame
    """The columns of `read_places` and of `Place`, and each row's `keys`. Towns come first."""

    def named(self, text: str) -> list[Place]:
        """Those of any kind with this name or postcode, the likeliest first."""
        return self._ranked(self._rows_named(text))

    def nearly_named(self, text: str) -> list[Place]:
        """As `named`, after mending one typing error, or two in a long name of several words."""
        key, keys = lookup_key("town", text), self._likeliest_keys
        errors = 2 if " " in text and len(key) >= _LONG_NAME else 1
        near = process.extractOne(key, keys, scorer=OSA.distance, score_cutoff=errors)
        return self._ranked(self._rows[near[0]]) if near else []

    def find(self, text: str, region: str | None = None) -> Place | None:
        """The place of a seeker or an ad, written as a town, a postcode or an address."""
        try:
            return self._found[text, region]
        except KeyError:  # One look-up, since another thread may clear them between two.
            if len(self._found) >= _REMEMBERED:
                self._found.clear()
        self._found[text, region] = found = self._find(text, region)
        return found

    def require(self, text: str, region: str | None, path: str) -> Place:
        if place := self.find(text, region):
            return place
        lacks_codes = any(map(str.isdecimal, text)) and not self._has_postal_codes
        cause = ", which has no postcodes; give a town, or train with --places" * lacks_codes
        raise InvalidInputError(f"{path} {text!r} is not in the model's table of places{cause}")

    def locate(self, table: Table) -> Table:
        """A row whose place is unknown is left as it is, so check the rows first."""
        latitudes, longitudes = list(table.texts("latitude")), list(table.texts("longitude"))
        for row, text, region in named_places(table):
            if place := self.find(text, region):
                latitudes[row], longitudes[row] = place.latitude, place.longitude  # type: ignore[call-overload]
        columns = {**table.columns, "latitude": latitudes, "longitude": longitudes}
        return replace(table, columns=columns)

    def _find(self, text: str, region: str | None) -> Place | None:
        rows = [row for row in self._rows_named(text) if self._kinds[row] != PlaceKind.ABROAD]
        if towns := [row for row in rows if self._kinds[row] == PlaceKind.TOWN]:
            rows = towns
        if len(towns) > 1 and region:
            rows = [*self._at(Address(town=text, region=region)) & {*towns}] or towns
        elif not rows and PlaceKind.TOWN in self._kinds[:1]:
            address = address_of(None, text)
            rows = [*self._at(replace(address, region=address.region or region))]
            rows = rows or [*self._at(address)]
        return next(iter(self._ranked(rows)), None)

    def _at(self, address: Address) -> set[int]:
        """As an import finds them, but by any of a town's names, and in `Texas` as in `TX`."""
        areas = (each for each in self.named(address.region or "") if each.kind == PlaceKind.AREA)
        region = next((area.region for area in areas if area.region), address.region)
        address = replace(address, region=region)
        if rows := self._places.towns(address):
            return rows
        names = {each.name for each in self.named(address.town or "")}
        return set().union(*(self._places.towns(replace(address, town=name)) for name in names))

    def _rows_named(self, text: str) -> Sequence[int]:
        column = "postal_code" if text[:1].isdecimal() else "town"
        return self._rows.get(lookup_key(column, text), ())

    def _ranked(self, rows: Sequence[int]) -> list[Place]:
        places = (Place(*self._described.row(row)) for row in sorted(rows))
        return sorted(places, key=lambda place: (place.kind == PlaceKind.ABROAD, -place.weight))

    @cached_property
    def _described(self) -> pl.DataFrame:
        return self.table.select(Place._fields)

    @cached_property
    def _kinds(self) -> list[str]:
        return self.table["kind"].to_list()

    @cached_property
    def _rows(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, keys in enumerate(self.table["keys"].to_list()):
            for key in keys:
                rows[key].append(row)
        return dict(rows)

    @cached_property
    def _likeliest_keys(self) -> list[str]:
        weight = _weight(pl.col("population"), pl.col("ads_near"))
        own = self.table.filter(pl.col("kind") != PlaceKind.ABROAD)
        likeliest = own.sort(weight, descending=True, maintain_order=True).head(_CORRECTED_PLACES)
        return [key for keys in likeliest["keys"].to_list() for key in keys if key.isalpha()]

    @cached_property
    def _has_postal_codes(self) -> bool:
        return bool(self.table["postal_code"].list.len().sum())

    @cached_property
    def _places(self) -> Places:
        """It takes a second to build, and only whole addresses and namesakes need it."""
        return Places(self.table.filter(kind=PlaceKind.TOWN))

    @cached_property
    def _found(self) -> dict[tuple[str, str | None], Place | None]:
        return {}


def _weight(population: _Number, ads_near: _Number) -> _Number:
    """Settles namesakes. A town with no ad near it must be far larger to win."""
    return (population + 100) * (ads_near + 0.01) ** 0.5


def named_places(table: Table) -> Iterator[tuple[int, str, str | None]]:
    """The row, place and region of each row that has a place and no coordinates."""
    if "place" in table.columns:
        rows = zip(*map(table.texts, ("place", "latitude", "region")), strict=True)
        for row, (text, latitude, region) in enumerate(rows):
            if text and needs_finding(text, latitude):
                yield row, text, region


def needs_finding(place: str | None, latitude: float | None) -> bool:
    """Job boards write `Remote` for an ad that has no place."""
    return place is not None and latitude is None and lookup_key("town", place) not in _NOWHERE
