"""Building a model's gazetteer, from the user's table of places or from GeoNames."""

import re

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from muse_jobs.features.geography import EARTH_RADIUS_KM
from muse_jobs.numeric.arrays import Doubles, Integers
from muse_jobs.places.frames import placing_columns
from muse_jobs.places.gazetteer import Gazetteer, PlaceKind
from muse_jobs.places.table import lookup_key
from muse_training.datasets.search.areas import ARTICLE, areas_of
from muse_training.datasets.search.geonames import KNOWN_ABROAD, positions_of, towns_of_countries

_NEAR_KM = 25
_RIVER = re.compile(
    r"[ -](?:am|an der|aan den|im|in|upon|on|sur|en|l[eè]s)[ -].+| \(.+\)$", re.IGNORECASE
)
_LEAST_TO_SHORTEN = 20_000
"""`Frankfurt` finds Frankfurt am Main, but a village needs its whole name."""


def fit_gazetteer(given: pl.DataFrame | None, world: pl.DataFrame, ads: pl.DataFrame) -> Gazetteer:
    """`given` is from `read_places`, and `world` from `geonames`."""
    rows = placing_columns(ads)
    towns = given if given is not None else towns_of_countries(world, rows)
    towns = towns.drop_nulls(["latitude", "longitude"]).with_columns(
        name=pl.coalesce("town", pl.col("postal_code").list.first(), "code"),
        kind=pl.lit(PlaceKind.TOWN.value),
    )
    towns = _keyed(towns.drop_nulls("name"))
    # An ad that only names its place counts where size alone would put it.
    by_size = Gazetteer(_weighed(towns, np.empty((0, 3))))
    points = positions_of(rows := by_size.locate(rows))
    abroad = world.filter(pl.col("population") >= KNOWN_ABROAD)
    if len(towns):
        apart, _ = KDTree(positions_of(towns)).query(positions_of(abroad))
        abroad = abroad.filter(apart * EARTH_RADIUS_KM > _NEAR_KM)
    abroad = abroad.with_columns(name="town", kind=pl.lit(PlaceKind.ABROAD.value))
    parts = towns, areas_of(towns, rows), _keyed(abroad)
    return Gazetteer(_weighed(pl.concat(parts, how="diagonal_relaxed"), points))


def _keyed(towns: pl.DataFrame) -> pl.DataFrame:
    aliases = towns.get_column("aliases", default=pl.Series([None] * len(towns))).to_list()
    keys = []
    for (town, codes, people), others in zip(
        towns["town", "postal_code", "population"].rows(), aliases, strict=True
    ):
        names = [town, ARTICLE.sub("", town), *(others or ())] if town else []
        if town and (people or 0) >= _LEAST_TO_SHORTEN:
            names.append(_RIVER.sub("", town))
        own = {lookup_key("town", name) for name in names}
        keys.append(sorted(own | {lookup_key("postal_code", code) for code in codes or ()}))
    kept = towns.drop("aliases", "state", "key", strict=False)
    return kept.with_columns(keys=pl.Series(keys, dtype=pl.List(pl.String)))


def _weighed(places: pl.DataFrame, ads: Doubles) -> pl.DataFrame:
    radii = places.get_column("radius_km", default=pl.Series([None] * len(places)))
    radii = radii.cast(pl.Float64)
    near: Integers = np.zeros(len(places), np.int64)
    if len(ads := ads[~np.isnan(ads[:, 0])]) and len(places):
        reach = radii.fill_null(_NEAR_KM).to_numpy() / EARTH_RADIUS_KM
        near = KDTree(ads).query_ball_point(positions_of(places), reach, return_length=True)
    return places.with_columns(
        pl.col("population").fill_null(0), radius_km=radii, ads_near=pl.Series(near)
    )
