"""Seekers and their events."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from muse_jobs.ab_tests.assignment import Assignment
from muse_jobs.errors import NotFoundError
from muse_jobs.v1.catalogue_pb2 import Event, StoredSeeker
from muse_jobs.v1.records_pb2 import Seeker
from muse_server.catalogue.database import MICROSECONDS_PER_DAY, Database, now
from muse_server.catalogue.records import Records, WriteKey, is_retry
from muse_server.catalogue.schema import ERASED, ads, events, seekers

MAX_LEFT_OUT = 10_000
RATINGS = (Event.RATED_OVERALL, Event.RATED_FIT, Event.RATED_CHANCE)
_EVENT_KEY = tuple(column.name for column in events.primary_key)
_IN_HISTORY = (Event.APPLIED, Event.HIRED)

# Built once: building a statement costs more than running it.
_SEEKER_IDS: sa.BindParameter[list[str]] = sa.bindparam("seeker_ids", expanding=True)
_STORED = sa.select(seekers.c.seeker_id, seekers.c.message, seekers.c.inferred_skills).where(
    seekers.c.seeker_id.in_(_SEEKER_IDS)
)
_FIRST_APPLIED = sa.func.min(events.c.time).filter(events.c.kind.in_(_IN_HISTORY))
_POSITION = sa.select(ads.c.position).where(ads.c.ad_id == events.c.ad_id).scalar_subquery()
_DONE_WITH = (
    sa.select(
        events.c.seeker_id,
        sa.func.max(events.c.time),
        events.c.ad_id,
        _FIRST_APPLIED,
        sa.case((_FIRST_APPLIED.is_not(None), _POSITION)),
    )
    .where(events.c.seeker_id.in_(_SEEKER_IDS))
    .where(events.c.kind.in_((*_IN_HISTORY, Event.DISMISSED)))
    .group_by(events.c.seeker_id, events.c.ad_id)
)


class KeptSkills(NamedTuple):
    """Inferred skills lie beside the seeker's message, so nothing that returns it shows them."""

    source: str
    """Names the skill matcher and the text."""
    skills: Sequence[str]


class SeekerRow(NamedTuple):
    message: bytes
    kept: KeptSkills | None

    @property
    def seeker(self) -> Seeker:
        return StoredSeeker.FromString(self.message).seeker


class Profile(NamedTuple):
    """All that ranking may know of a stored seeker."""

    row: SeekerRow
    history: list[tuple[str, int, int]]
    """In order of id: each ad, the number of the day, and the log position of its last write."""
    left_out: list[str]

    @property
    def version(self) -> bytes:
        """It changes with all that the seeker's encoding depends on."""
        rest = repr((self.row.kept, self.history)).encode()
        return hashlib.blake2b(self.row.message + rest, digest_size=16).digest()


class SeekerStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        messages = sa.select(seekers.c.seeker_id, seekers.c.message)
        self.current = Records(database, StoredSeeker, messages)

    def upsert(self, written: Sequence[StoredSeeker], key: WriteKey | None = None) -> None:
        # In one order, so that two batches cannot each wait for a row of the other.
        rows = sorted((each.seeker.seeker_id, each.SerializeToString()) for each in written)
        insert = self._database.insert(seekers)
        upsert = insert.on_conflict_do_update(
            index_elements=[seekers.c.seeker_id],
            set_={"message": insert.excluded.message, "inferred_skills": None},
            where=seekers.c.message != insert.excluded.message,
        )
        with self._database.writing() as connection:
            if rows and not is_retry(self._database, connection, key):
                connection.execute(upsert, [{"seeker_id": i, "message": each} for i, each in rows])

    def row(self, seeker_id: str) -> SeekerRow | None:
        with self._database.reading() as connection:
            return _stored_rows(connection, [seeker_id]).get(seeker_id)

    def keep_skills(self, seeker_id: str, message: bytes, kept: KeptSkills) -> None:
        """Does nothing if the seeker has been changed or erased since `message` was read."""
        update = seekers.update().filter_by(seeker_id=seeker_id, message=message)
        with self._database.writing() as connection:
            connection.execute(update.values(inferred_skills=json.dumps(kept)))

    def delete(self, seeker_ids: Sequence[str], key: WriteKey | None = None) -> None:
        with self._database.writing() as connection:
            if not is_retry(self._database, connection, key):
                connection.execute(seekers.delete().where(seekers.c.seeker_id.in_(seeker_ids)))

    def record(self, happened: Sequence[Event]) -> None:
        rows, insert = [_row_of(event) for event in happened], self._database.insert(events)
        given = insert.excluded
        upsert = insert.on_conflict_do_update(
            index_elements=_EVENT_KEY,
            set_={"rating": given.rating, "time": given.time},
            where=given.rating.is_not(None) & (given.time >= events.c.time),
        )
        with self._database.writing() as connection:
            for key in (seekers.c.seeker_id, ads.c.ad_id):
                named = [row[key.name] for row in rows]
                stored = sa.select(key).where(key.in_(set(named)), key.table.c.message != ERASED)
                known = set(connection.scalars(stored))
                for number, id_ in enumerate(named):
                    if id_ not in known:
                        raise NotFoundError(f"events[{number}].{key.name} is not in the catalogue")
            if rows:
                rows.sort(key=lambda row: [row[name] for name in (*_EVENT_KEY, "time")])
                connection.execute(upsert, rows)

    def profiles(self, seeker_ids: Collection[str], history_length: int) -> dict[str, Profile]:
        """Of those that exist. As in training, an ad is in a history once, at its first event."""
        with self._database.reading() as connection:
            rows = _stored_rows(connection, seeker_ids)
            done_with = connection.execute(_DONE_WITH, {"seeker_ids": list(rows)}).all()
        owned, found = defaultdict(list), {}
        for each in done_with:
            owned[each[0]].append(each[1:])
        for seeker_id, row in rows.items():
            own = sorted(owned[seeker_id], reverse=True)[:MAX_LEFT_OUT]
            applied = sorted(
                (-(time // MICROSECONDS_PER_DAY), ad_id, position)
                for _, ad_id, time, position in own
                if time is not None
            )
            history = [(ad_id, -age, position) for age, ad_id, position in applied[:history_length]]
            found[seeker_id] = Profile(row, sorted(history), [each[1] for each in own])
        return found


def _stored_rows(connection: sa.Connection, seeker_ids: Collection[str]) -> dict[str, SeekerRow]:
    return {
        seeker_id: SeekerRow(message, KeptSkills(*json.loads(kept)) if kept else None)
        for seeker_id, message, kept in connection.execute(_STORED, {"seeker_ids": [*seeker_ids]})
    }


def _row_of(event: Event) -> dict[str, Any]:
    experiment, arm = Assignment.of(event.request_id) or (None, None)
    return {name: getattr(event, name) for name in _EVENT_KEY} | {
        "time": event.time.ToMicroseconds() if event.HasField("time") else now(),
        "rating": event.rating if event.HasField("rating") else None,
        "experiment": experiment,
        "arm": arm,
    }
