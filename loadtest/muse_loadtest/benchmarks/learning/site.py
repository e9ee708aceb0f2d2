"""A running `muse serve` with its own catalogue, used as a job site would use it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

from muse_jobs import (
    Ad,
    Client,
    Event,
    Filter,
    MuseError,
    RecommendRequest,
    RecommendResponse,
    Seeker,
)
from muse_jobs.cli.processes import address_when_ready, child, muse_command

ItemT = TypeVar("ItemT")

_PER_WRITE, _PER_READ = 1_000, 100
_TIMEOUT_SECONDS, _POLL_SECONDS = 120, 0.02


@dataclass(frozen=True)
class Writes:
    seekers: Sequence[Seeker] = ()
    deleted_ads: Sequence[str] = ()
    ads: Sequence[Ad] = ()
    events: Sequence[Event] = ()

    def without_showings(self) -> Self:
        """Only training reads them."""
        return replace(self, events=[each for each in self.events if each.kind != Event.SHOWN])


@dataclass(frozen=True)
class Site:
    client: Client
    address: str
    database: Path

    @classmethod
    @contextmanager
    def opened(
        cls, model: Path, shards: Path, database: Path, environment: Mapping[str, str]
    ) -> Iterator[Self]:
        options = "--database", database, "--port=0", "--gateways=1", "--log-level=warning"
        command = muse_command("serve", model, shards, *options)
        with child(command, environment=environment) as server:
            address = address_when_ready(server, "muse serve")
            with Client(address, timeout=_TIMEOUT_SECONDS) as client:
                yield cls(client, address, database)

    def write(self, writes: Writes) -> None:
        for seekers in _batches(writes.seekers, _PER_WRITE):
            self.client.upsert_seekers(seekers)
        for ad_ids in _batches(writes.deleted_ads, _PER_WRITE):
            self.client.delete_ads(ad_ids)
        for ads in _batches(writes.ads, _PER_WRITE):
            self.client.upsert_ads(ads)
        for events in _batches(writes.events, _PER_WRITE):
            self.client.record_events(events)

    def wait_for(self, writes: Writes) -> None:
        """Returns once the last ad is offered. A server applies its log in order."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while writes.ads and not self._offers(writes.ads[-1]):
            if time.monotonic() > deadline:
                raise MuseError(f"a written ad was not offered within {_TIMEOUT_SECONDS} s")
            time.sleep(_POLL_SECONDS)

    def ask(self, requests: Sequence[RecommendRequest]) -> list[RecommendResponse]:
        answers = []
        for batch in _batches(requests, _PER_READ):
            for answer in self.client.recommend_batch(batch):
                if isinstance(answer, MuseError):
                    raise answer
                answers.append(answer)
        return answers

    def _offers(self, ad: Ad) -> bool:
        only = Filter(employers=[ad.employer], published_since=ad.opens)
        answer = self.client.recommend(Seeker(), filter=only, page_size=1_000, keep_copies=True)
        return any(match.ad_id == ad.ad_id for match in answer.matches)


def _batches(items: Sequence[ItemT], size: int) -> Iterator[Sequence[ItemT]]:
    return (items[start : start + size] for start in range(0, len(items), size))
