"""Regions and departments, as circles around their towns."""

import gettext
import re
from typing import NamedTuple

import numpy as np
import polars as pl
import pycountry

from muse_jobs.features.geography import distance_km
from muse_jobs.numeric.arrays import Doubles
from muse_jobs.places.countries import country_code, french_departments, state_of
from muse_jobs.places.gazetteer import PlaceKind
from muse_jobs.places.table import Places, lookup_key
from muse_jobs.schema.table import Table
from muse_training.datasets.search.geonames import KNOWN_ABROAD, positions_of

ARTICLE = re.compile(r"^(?:(?:les?|la|los|las|el|de|het|the|den) |l['\u2019])", re.IGNORECASE)
_AREA_MARGIN_KM = 5


class _Area(NamedTuple):
    names: list[str]
    points: Doubles
    region: str | None = None
    """As its towns have it."""


def areas_of(towns: pl.DataFrame, ads: Table) -> pl.DataFrame:
    """A circle around each region that has a name: in the ads, in the table or in ISO 3166."""
    members: dict[str, _Area] = {}
    for points, regions in (
        (positions_of(ads), ads.texts("region")),
        (positions_of(towns), towns["region"].to_list()),
    ):
        named = pl.DataFrame({"name": regions}, {"name": pl.String}).with_row_index().drop_nulls()
        for name, rows in named.group_by("name").agg("index").sort("name").rows():
            if len(name) > 3 and not any(map(str.isdigit, name)):
                members[lookup_key("town", name)] = _Area([name], points[rows])
    points, numbers = positions_of(towns), towns["department"].str.strip_chars_start("0")
    for state in sorted(states_of(towns)):
        for area in sorted(pycountry.subdivisions.get(country_code=state) or (), key=str):
            code, name = area.code[3:], _own_name(area.name, state)
            names, departments = [name, ARTICLE.sub("", name)], french_departments(area.code)
            if state == "FR" and numbers.count():
                names += departments if code[0].isdigit() and len(departments) == 1 else ()
                inside = numbers.is_in([each.lstrip("0") for each in departments])
                own = _Area(names, points[inside.fill_null(False).to_numpy()])
            else:
                inside = (towns["region"] == code) & (towns["country"] == state).fill_null(True)
                own = _Area(names, points[inside.fill_null(False).to_numpy()], code)
            if len(own.points) and (own.region or "A").isalpha():
                members[lookup_key("town", name)] = own
    rows = []
    for names, points, region in members.values():
        if len(points := points[~np.isnan(points[:, 0])]):
            x, y, z = centre = points.mean(axis=0) / np.linalg.norm(points.mean(axis=0))
            keys = {lookup_key("postal_code" if n[0].isdigit() else "town", n) for n in names}
            rows.append(
                {
                    "name": names[0],
                    "kind": PlaceKind.AREA.value,
                    "latitude": float(np.degrees(np.arcsin(z))),
                    "longitude": float(np.degrees(np.arctan2(y, x))),
                    "radius_km": float(round(distance_km(points @ centre).max() + _AREA_MARGIN_KM)),
                    "population": float(KNOWN_ABROAD),
                    "region": region,
                    "keys": sorted(keys),
                }
            )
    return pl.DataFrame(rows) if rows else towns.clear()


def states_of(towns: pl.DataFrame) -> set[str]:
    """The countries that a table of towns covers."""
    if towns["country"].count():
        return {state_of(country_code(each)) for each in towns["country"].drop_nulls().unique()}
    return Places(towns).states if len(towns) else set()


def _own_name(name: str, state: str) -> str:
    language = gettext.translation(
        "iso3166-2", pycountry.LOCALES_DIR, [state.lower()], fallback=True
    )
    return re.split(r" [(\[]", language.gettext(name))[0]
