"""Where an ad is, from its own coordinates and its address."""

from collections.abc import Sequence
from typing import NamedTuple

from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.places.addresses import Address, Point
from muse_jobs.places.table import Places, are_within, centre_of, only
from muse_training.datasets.importers.draft import Draft, Notes
from muse_training.datasets.importers.values import coordinate_of

_FROM_ITS_TOWN_KM = 30


class Location(NamedTuple):
    point: Point | None = None
    region: str | None = None


def point_of(pair: Sequence[object]) -> Point | None:
    """Zeros count as unknown, because sites that have no coordinates write them."""
    latitude, longitude = map(coordinate_of, pair)
    if not latitude and not longitude:
        return None
    if latitude is None or longitude is None or abs(latitude) > 90 or abs(longitude) > 180:
        raise UnreadableError("has coordinates that are not on the globe")
    return Point(latitude, longitude)


def located(draft: Draft, places: Places | None) -> Location:
    notes = draft.notes
    found = [
        _looked_up(each, places, notes) if places else _as_written(each, notes)
        for each in draft.addresses
    ]
    if not found:
        return Location()
    written = "; ".join(map(str, draft.addresses))
    points = [each.point for each in found if each.point]
    point = None
    if len(points) == len(found) and (point := centre_of(points)) is None:
        notes.add("place", "is several places, far apart", written)
    region = only(each.region for each in found)
    if region is None and places:
        notes.add("region", "fits no one region of the table of places", written)
    return Location(point, region)


def _as_written(address: Address, notes: Notes) -> Location:
    if address.point is None:
        notes.add("place", "has no coordinates; give --places", address)
    return Location(address.point, address.region)


def _looked_up(address: Address, places: Places, notes: Notes) -> Location:
    own = address.point
    try:
        town = places.point_of(address)
    except UnreadableError as error:
        if own is None:
            notes.add("place", str(error), address)
        return Location(own, places.region_of(address, own))
    if own and not are_within(_FROM_ITS_TOWN_KM, town, [own]):
        is_swapped = are_within(_FROM_ITS_TOWN_KM, town, [Point(own.longitude, own.latitude)])
        if not (is_swapped or places.has_code_of(address)):  # The table's town is another one.
            return Location(own, places.region_of(Address(), own))
        reason = f"is over {_FROM_ITS_TOWN_KM} km from its town, so the town's is used"
        notes.add("place", reason, address)
        own = None
    return Location(own or town, places.region_of(address, own or town))
