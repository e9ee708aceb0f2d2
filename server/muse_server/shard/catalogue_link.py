"""The link from a process that holds shards to the catalogue: the rollout, and the gateways.

It has a thread of its own, so that a release which takes minutes to load silences no gateway.
"""

import logging
import os
import re
import signal
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from muse_jobs.errors import InvalidInputError, MuseError
from muse_jobs.index.snapshot import ShardList
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database, DatabaseError
from muse_server.catalogue.location import open_for
from muse_server.cluster.releases import LAGGING_SECONDS, Release, Rollout
from muse_server.cluster.rollout_store import RolloutStore
from muse_server.cluster.roster import Roster
from muse_server.shard.last_contact import LastContact
from muse_server.shard.repeating import repeat

_POLL_SECONDS = 0.5
_START_SECONDS = 10.0
_REFUSAL = re.compile(
    "authentication failed|no password supplied|pg_hba|does not exist|no such (database|user)"
    "|permission denied|not permitted to log in|certificate"
)
"""What waiting will not mend. libpq gives no code for a connection that fails, only a text."""
_log = logging.getLogger(__name__)


class CatalogueLink:
    def __init__(
        self, location: str, shards: Path, listing: ShardList, *, may_be_stale: bool
    ) -> None:
        """If it `may_be_stale`, an outage leaves it with this machine's `LastContact`."""
        self._location, self._closed = location, threading.Event()
        self._refusal: MuseError | None = None
        self._noted: Rollout | None = None
        self._read_at = -1e9
        last = LastContact.read(location) if may_be_stale else None
        if last and listing.log_offset.catalogue_id not in (None, last.catalogue_id):
            last = None
        contact: Future[tuple[Database, LastContact]] = Future()
        arguments = contact, location, shards, listing
        threading.Thread(target=_make_contact, args=arguments, daemon=True).start()
        try:
            self.database, last = contact.result(_START_SECONDS if last else None)
            self.is_confirmed = True
            """Whether the database has shown that it holds this catalogue. Until then, keep off."""
        except (DatabaseError, TimeoutError) as error:
            if last is None or _REFUSAL.search(str(error)):
                raise
            self.database, self.is_confirmed = Database(location), False
            reason = str(error) or f"{self.database.name}: the catalogue does not answer"
            _log.warning("%s; serving stale ads until it is back", reason)
        self.catalogue_id, self.rollout = last.catalogue_id, last.rollout

    @property
    def is_unavailable(self) -> bool:
        return time.monotonic() - self._read_at > LAGGING_SECONDS

    def start(self, held: Release, roster: Roster, *, activate: bool) -> None:
        """Makes the release that is `held` active, if asked to or if none is."""
        if self.is_confirmed and (activate or not self.rollout.active):
            self.rollout = RolloutStore(self.database).change(
                lambda now: now if now.active and not activate else now.activating(held)
            )
        if self.is_confirmed:
            with suppress(DatabaseError):  # It may take no writes just now. The thread will say so.
                self._poll(roster)

        def poll_when_due() -> None:
            roster.has_news.wait(_POLL_SECONDS)
            roster.has_news.clear()
            if not self._closed.is_set() and (self.is_confirmed or self._confirm()):
                self._poll(roster)

        threading.Thread(target=repeat, args=(poll_when_due, 0, self._closed), daemon=True).start()

    def close(self) -> None:
        """Raises if it was this link that stopped the process."""
        self._closed.set()
        self.database.close()
        if self._refusal:
            raise self._refusal

    def _poll(self, roster: Roster) -> None:
        asked_at, rollout = time.monotonic(), RolloutStore(self.database).read()
        # In this order, whoever is told of a rollout is told of every gateway that came before it.
        roster.exchange(self.database)
        self.rollout, self._read_at = rollout, asked_at
        if rollout != self._noted and not self.database.is_sqlite:
            LastContact(catalogue_id=self.catalogue_id, rollout=rollout).write(self._location)
            self._noted = rollout

    def _confirm(self) -> bool:
        """Stops the process if the database is back, and is not what it was taken for."""
        try:
            if self.database.revision():
                self.database.prepare(create=False)
                self.is_confirmed = AdStore(self.database).head().catalogue_id == self.catalogue_id
            if not self.is_confirmed:
                raise InvalidInputError(
                    f"{self.database.name}: no longer holds catalogue {self.catalogue_id}, "
                    "whose ads this server started with; check --database"
                )
        except (DatabaseError, InvalidInputError) as error:
            if isinstance(error, DatabaseError) and not _REFUSAL.search(str(error)):
                raise
            self._refusal = error
            self._closed.set()
            os.kill(os.getpid(), signal.SIGTERM)
            return False
        _log.warning("%s answers; catching up", self.database.name)
        return True


def _make_contact(
    result: Future[tuple[Database, LastContact]], location: str, shards: Path, listing: ShardList
) -> None:
    """In a thread, since a database that has accepted the connection can hang for ever."""
    try:
        database = open_for(location, shards, listing)
        catalogue_id, rollout = AdStore(database).head().catalogue_id, RolloutStore(database).read()
        result.set_result((database, LastContact(catalogue_id=catalogue_id, rollout=rollout)))
    except Exception as error:
        result.set_exception(error)
