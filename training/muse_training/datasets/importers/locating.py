"""Where an ad is, from its own coordinates and its address."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import multimode
from typing import NamedTuple, Self

from muse_jobs.io.tables.problems import UnreadableError
from muse_training.datasets.importers.documents import number_of
from muse_training.datasets.importers.draft import Draft, Notes
from muse_training.datasets.importers.places import (
    Address,
    Places,
    Point,
    are_within,
    centre_of,
    only,
)

_FROM_ITS_TOWN_KM = 30


class Location(NamedTuple):
    point: Point | None = None
    region: str | None = None


def point_of(pair: Sequence[object]) -> Point | None:
    """Zeros count as unknown, because sites that have no coordinates write them."""
    latitude, longitude = map(number_of, pair)
    if not latitude and not longitude:
        return None
    if latitude is None or longitude is None or abs(latitude) > 90 or abs(longitude) > 180:
        raise UnreadableError("has coordinates that are not on the globe")
    return Point(latitude, longitude)


@dataclass(frozen=True)
class Locator:
    places: Places | None
    country: str | None = None
    """The country that the table of places is assumed to cover, if it names none."""

    @classmethod
    def fitted(cls, places: Places | None, drafts: Sequence[Draft]) -> Self:
        if places is None or places.names_countries:
            return cls(places)
        named = (each.country for draft in drafts for each in draft.addresses if each.country)
        return cls(places, min(multimode(named), default=None))

    def locate(self, draft: Draft) -> Location:
        found = [self._locate(address, draft.notes) for address in draft.addresses]
        if not found:
            return Location()
        written = "; ".join(map(str, draft.addresses))
        points = [each.point for each in found if each.point]
        point = None
        if len(points) == len(found) and (point := centre_of(points)) is None:
            draft.notes.add("place", "is several places, far apart", written)
        region = only(each.region for each in found)
        if region is None and self.places:
            draft.notes.add("region", "fits no one region of the table of places", written)
        return Location(point, region)

    def _locate(self, address: Address, notes: Notes) -> Location:
        if self.places is None:
            reason, region = "has no coordinates; give --places", address.region
        elif self.country and address.country not in (None, self.country):
            reason = f"is outside {self.country}, and the table of places names no countries"
            region = None
        else:
            return _looked_up(address, self.places, notes)
        if address.point is None:
            notes.add("place", reason, address)
        return Location(address.point, region)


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
