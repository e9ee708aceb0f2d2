"""Whether the releases work: their answers, the events that followed, and the terms they lack.

A request only adds to a few counters, and leaves its row for a sample. Every few seconds the sample
is read, and the counts go to the catalogue, from which every gateway reads the same totals.
"""

import asyncio
import logging
import math
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from muse_jobs.errors import MuseError
from muse_jobs.features.featuriser import Featuriser
from muse_jobs.features.unknown_terms import TermCounts, count_terms
from muse_jobs.schema.messages import read_stored_ad
from muse_jobs.v1.records_pb2 import Ad
from muse_server.catalogue.release_counts import Counts, ReleaseCounts
from muse_server.cluster.workers import Workers
from muse_server.gateway.async_catalogue import AsyncCatalogue, Stores
from muse_server.gateway.loaded_release import LoadedRelease
from muse_server.gateway.parsed_request import ParsedRequest, Row
from muse_server.gateway.release_manager import ReleaseManager
from muse_server.telemetry import metrics

WAIT_SECONDS = 1.0
"""For a refresh, by a status or a stop. Neither may hang on a database that is down."""
_REFRESH_SECONDS = 5.0
_REQUESTS_SAMPLED = 32
"""Between two refreshes."""
_ADS_SAMPLED = 200
_CATALOGUE_SECONDS = 10.0
_log = logging.getLogger(__name__)


class Rates(NamedTuple):
    """Each is `None` until there is something to divide by."""

    click_rate: float | None
    application_rate: float | None
    empty_share: float | None

    @classmethod
    def of(cls, counts: Counts) -> "Rates":
        """On a site that records no showings, every match counts as shown."""
        shown = counts["shown"] or counts["matches"]
        return cls(
            _share(counts["clicks"], shown),
            _share(counts["applications"], shown),
            _share(counts["empty_answers"], counts["answers"]),
        )


class UnknownShares(NamedTuple):
    words: float | None
    codes: float | None

    @classmethod
    def of(cls, terms: TermCounts) -> "UnknownShares":
        return cls(
            _share(terms.unknown_words, terms.words), _share(terms.unknown_codes, terms.codes)
        )


class _AdSample(NamedTuple):
    model_id: str
    position: int
    """The catalogue's, when it was taken."""
    terms: dict[tuple[str, int], TermCounts]
    """By each ad's id and the position of its last write."""


_NO_ADS = _AdSample("", -1, {})


class Scoreboard:
    def __init__(self, releases: ReleaseManager, catalogue: AsyncCatalogue) -> None:
        self._releases, self._catalogue, self._worker = releases, catalogue, Workers("the model")
        self._stored: dict[str, ReleaseCounts] = {}
        self._unsent: dict[str, ReleaseCounts] = {}
        """While there is no catalogue, or it is down, the counts stay here."""
        self._sample = deque[tuple[Featuriser, Counts, Row]](maxlen=_REQUESTS_SAMPLED)
        self._ads, self._refreshing = _NO_ADS, asyncio.Lock()
        self._waiting: asyncio.Task[None] | None = None

    def note(self, loaded: LoadedRelease, request: ParsedRequest, matches: int) -> None:
        """Counts an answer. Only a first page can be an empty one."""
        if (unsent := self._unsent.get(loaded.release.id)) is None:
            unsent = ReleaseCounts(loaded.release.model_id, Counter())
            self._unsent[loaded.release.id] = unsent
        counts = unsent.counts
        counts["answers"] += 1
        counts["matches"] += matches
        metrics.ANSWERS.inc()
        if request.paging.cut.given:
            return
        self._sample.append((loaded.encoder.featuriser, counts, request.row))
        if not matches:
            counts["empty_answers"] += 1
            metrics.EMPTY_ANSWERS.inc()

    @property
    def totals(self) -> dict[str, ReleaseCounts]:
        """By release: the serving one, and then the latest others."""
        serving = self._releases.current.release
        first = {serving.id: ReleaseCounts(serving.model_id, Counter())}
        return _added(first, self._stored, self._copy_of_unsent())

    @property
    def unknown_in_requests(self) -> UnknownShares:
        (_, counts), *_ = self.totals.values()
        return UnknownShares.of(TermCounts(*(counts[name] for name in TermCounts._fields)))

    @property
    def unknown_in_ads(self) -> UnknownShares:
        model_id, _, terms = self._ads
        is_current = model_id == self._releases.current.release.model_id
        return UnknownShares.of(TermCounts.total(terms.values() if is_current else ()))

    @property
    def model_age_seconds(self) -> float | None:
        if (trained_at := self._releases.current.trained_at) is None:
            return None
        return max(time.time() - trained_at.timestamp(), 0.0)

    async def run(self) -> None:
        """From when a release is loaded, until it is cancelled."""
        self._export()
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            await self.refresh(None)

    async def refresh(self, seconds: float | None) -> None:
        """After `seconds` it goes on by itself. Callers share the refresh that has yet to begin."""
        if self._waiting is None:
            self._waiting = asyncio.create_task(self._refresh_in_turn())
        await asyncio.wait([self._waiting], timeout=seconds)

    async def _refresh_in_turn(self) -> None:
        async with self._refreshing:
            self._waiting = None
            try:
                await self._read_requests()
                with suppress(MuseError):
                    await self._exchange_counts()
                    await self._read_ads()
            except Exception:
                _log.exception("counting for the status failed")

    async def _read_requests(self) -> None:
        sample = [*self._sample]
        self._sample.clear()
        found = await self._worker.run(lambda: [count_terms(own, row) for own, _, row in sample])
        for (_, counts, _), terms in zip(sample, found, strict=True):
            counts.update(terms._asdict())
        total = TermCounts.total(found)
        for kind, read, unknown in (("words", *total[:2]), ("codes", *total[2:])):
            metrics.REQUEST_TERMS.labels(kind).inc(read)
            metrics.UNKNOWN_REQUEST_TERMS.labels(kind).inc(unknown)

    async def _exchange_counts(self) -> None:
        if sent := self._copy_of_unsent():
            await self._catalogue.write(
                lambda stores: stores.counts.add(sent), _CATALOGUE_SECONDS, is_stage=False
            )
            self._stored = _added(self._stored, sent)
            for release_id, (_, counts) in sent.items():
                self._unsent[release_id].counts.subtract(counts)
        serving = self._releases.current.release.id
        self._stored = await self._catalogue.read(
            lambda stores: stores.counts.latest(serving), _CATALOGUE_SECONDS, is_stage=False
        )

    def _copy_of_unsent(self) -> dict[str, ReleaseCounts]:
        """A scrape calls it from another thread."""
        return {
            release_id: ReleaseCounts(model_id, own)
            for release_id, (model_id, counts) in self._unsent.copy().items()
            if (own := +counts.copy())
        }

    async def _read_ads(self) -> None:
        """The last that were written, since those are the first to leave a model behind."""
        loaded = self._releases.current
        model_id, featuriser = loaded.release.model_id, loaded.encoder.featuriser
        known = self._ads if self._ads.model_id == model_id else _NO_ADS

        def read(stores: Stores) -> tuple[int, dict[tuple[str, int], Ad] | None]:
            position = stores.ads.head().position
            return position, None if position == known.position else stores.ads.latest(_ADS_SAMPLED)

        position, ads = await self._catalogue.read(read, _CATALOGUE_SECONDS, is_stage=False)
        if ads is not None:
            terms = (
                (key, known.terms.get(key) or count_terms(featuriser, read_stored_ad(ad)))
                for key, ad in ads.items()
            )
            self._ads = _AdSample(model_id, position, await self._worker.run(dict, terms))

    def _export(self) -> None:
        """A figure that is not known is NaN."""

        def by_release(name: str) -> Iterator[tuple[str, float]]:
            for release_id, (_, counts) in self.totals.items():
                yield release_id, _or_nan(getattr(Rates.of(counts), name))

        metrics.CLICK_RATE.read = lambda: by_release("click_rate")
        metrics.APPLICATION_RATE.read = lambda: by_release("application_rate")
        metrics.MODEL_AGE.read = lambda: [(_or_nan(self.model_age_seconds),)]
        metrics.UNKNOWN_AD_TERMS.read = lambda: [
            (kind, _or_nan(share)) for kind, share in self.unknown_in_ads._asdict().items()
        ]
        for kind in UnknownShares._fields:
            metrics.REQUEST_TERMS.labels(kind)
            metrics.UNKNOWN_REQUEST_TERMS.labels(kind)


def _added(*parts: dict[str, ReleaseCounts]) -> dict[str, ReleaseCounts]:
    totals: dict[str, ReleaseCounts] = {}
    for release_id, (model_id, counts) in (item for part in parts for item in part.items()):
        totals.setdefault(release_id, ReleaseCounts(model_id, Counter())).counts.update(counts)
    return totals


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value
