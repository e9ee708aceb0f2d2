"""The calls of a load test, serialised beforehand so that sending one costs little.

Protobuf reads messages laid end to end as one, in which the last value of a field wins. A read is
thus a seeker, a filter and a radius, joined as bytes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from random import Random
from typing import NamedTuple, Self

from muse_jobs import Filter, RecommendRequest
from muse_loadtest.load.options import NATIONAL_KM, Mix

RECOMMEND = "/muse_jobs.v1.RecommendationService/Recommend"
UPSERT = "/muse_jobs.v1.CatalogueService/UpsertAd"
DELETE = "/muse_jobs.v1.CatalogueService/BatchDeleteAds"


class Call(NamedTuple):
    method: str
    request: bytes


@dataclass(frozen=True)
class Calls:
    mix: Mix
    profiles: list[bytes]
    seeker_ids: list[bytes]
    filters: list[bytes]
    upserts: list[bytes]

    def part(self, number: int, count: int) -> Self:
        """For one of `count` processes, so that they do not ask for the same seekers."""

        def own(requests: list[bytes]) -> list[bytes]:
            return requests[number::count] or requests

        return replace(
            self,
            profiles=own(self.profiles),
            seeker_ids=own(self.seeker_ids),
            upserts=own(self.upserts),
        )

    def stream(self, rng: Random) -> Iterator[Call]:
        """Endless. Seekers and ads take turns, so none repeats before it must."""
        mix, upserts = self.mix, cycle(self.upserts)
        profiles, seeker_ids = cycle(self.profiles), cycle(self.seeker_ids)
        national, wide = (filtered(Filter(max_distance_km=km)) for km in (NATIONAL_KM, mix.wide_km))
        while True:
            if rng.random() < mix.writes:
                yield Call(UPSERT, next(upserts))
                continue
            seeker = next(seeker_ids if rng.random() < mix.stored else profiles)
            reach = rng.random()
            radius = national if reach < mix.national else wide * (reach < mix.national + mix.wide)
            yield Call(RECOMMEND, seeker + rng.choice(self.filters) + radius)


def filtered(filters: Filter) -> bytes:
    return RecommendRequest(filter=filters).SerializeToString()
