"""Running totals of what each release answered, and of what seekers then did.

An answer's release travels in its request id, so any gateway can count an event however late it
comes. Events are counted by the transaction that stores them, and gateways add the rest every few
seconds. Reading the totals therefore never touches the events. They name nobody, and stay as they
are when a seeker is erased.
"""

import random
import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from muse_jobs.v1.catalogue_pb2 import Event
from muse_server.catalogue.database import Database, now
from muse_server.catalogue.schema import COUNTS, release_counts

COUNTED_EVENTS = {Event.SHOWN: "shown", Event.CLICKED: "clicks", Event.APPLIED: "applications"}
MAX_RELEASES = 10
_SLOTS = 8
_MARK = "5e1e"
"""After the release's id. It tells such a request id from a wholly random one."""
_STAMPED = re.compile(f"([0-9a-f]{{12}}){_MARK}[0-9a-f]{{16}}")

Counts = Counter[str]
"""By the names in `COUNTS`."""


class ReleaseCounts(NamedTuple):
    model_id: str
    counts: Counts


def with_release(request_id: str, release_id: str) -> str:
    """It keeps its length and its form, and 64 random bits."""
    prefix = release_id + _MARK
    return prefix + request_id[len(prefix) :]


def release_of(request_id: str) -> str | None:
    return found[1] if (found := _STAMPED.match(request_id)) else None


def addition(database: Database, added: Mapping[str, ReleaseCounts]) -> sa.Executable:
    """One statement, from counts by release. A model's id is empty if the writer lacks it."""
    shared = {"slot": random.randrange(_SLOTS), "started": now()}
    insert = database.insert(release_counts).values(
        [
            {"release_id": release_id, "model_id": model_id, **shared}
            | {name: counts[name] for name in COUNTS}
            for release_id, (model_id, counts) in sorted(added.items())
        ]
    )
    stored, given = release_counts.c, insert.excluded
    model_id = sa.func.coalesce(sa.func.nullif(stored.model_id, ""), given.model_id)
    return insert.on_conflict_do_update(
        index_elements=["release_id", "slot"],
        set_={name: stored[name] + given[name] for name in COUNTS} | {"model_id": model_id},
    )


class CountStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, added: Mapping[str, ReleaseCounts]) -> None:
        self._database.jot(addition(self._database, added))

    def latest(self, serving: str) -> dict[str, ReleaseCounts]:
        """The `serving` release if it has counts, then others that answered, the newest first."""
        stored = release_counts.c
        sums = (sa.cast(sa.func.sum(stored[name]), sa.BigInteger) for name in COUNTS)
        query = (
            sa.select(stored.release_id, sa.func.max(stored.model_id), *sums)
            .group_by(stored.release_id)
            .having((sa.func.sum(stored.answers) > 0) | (stored.release_id == serving))
            .order_by((stored.release_id == serving).desc(), sa.func.min(stored.started).desc())
            .limit(MAX_RELEASES)
        )
        with self._database.reading() as connection:
            return {
                release_id: ReleaseCounts(model_id, Counter(dict(zip(COUNTS, own, strict=True))))
                for release_id, model_id, *own in connection.execute(query)
            }
