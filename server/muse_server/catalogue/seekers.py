"""Seekers and their events."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from muse_jobs.ab_tests.assignment import Assignment
from muse_jobs.errors import NotFoundError
from muse_jobs.v1.catalogue_pb2 import Event, StoredSeeker
from muse_jobs.v1.recommendation_pb2 import PastAd
from muse_jobs.v1.records_pb2 import Ad, Seeker
from muse_server.catalogue.database import Database, day_of, now
from muse_server.catalogue.records import Records, WriteKey, is_retry
from muse_server.catalogue.schema import ERASED, ads, events, seekers

MAX_LEFT_OUT = 10_000
RATINGS = (Event.RATED_OVERALL, Event.RATED_FIT, Event.RATED_CHANCE)
_EVENT_KEY = tuple(column.name for column in events.primary_key)
_IN_HISTORY = (Event.APPLIED, Event.HIRED)

# Built once: building a statement costs more than running it.
_STORED = sa.select(seekers.c.message, seekers.c.inferred_skills).where(
    seekers.c.seeker_id == sa.bindparam("seeker_id")
)
_DONE_WITH = (
    sa.select(events.c.ad_id, sa.func.min(events.c.time).filter(events.c.kind.in_(_IN_HISTORY)))
    .where(events.c.seeker_id == sa.bindparam("seeker_id"))
    .where(events.c.kind.in_((*_IN_HISTORY, Event.DISMISSED)))
    .group_by(events.c.ad_id)
    .order_by(sa.func.max(events.c.time).desc())
    .limit(MAX_LEFT_OUT)
)
_CONTENTS = sa.select(ads.c.ad_id, ads.c.message).where(
    ads.c.ad_id.in_(sa.bindparam("ad_ids", expanding=True))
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

    seeker: Seeker
    history: list[PastAd]
    left_out: list[str]
    kept: KeptSkills | None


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
            return _stored_row(connection, seeker_id)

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

    def profile(self, seeker_id: str, history_length: int) -> Profile:
        """As in training, an ad is in the history once, dated by its first event."""
        key = {"seeker_id": seeker_id}
        with self._database.reading() as connection:
            if (row := _stored_row(connection, seeker_id)) is None:
                raise NotFoundError("seeker_id is not in the catalogue")
            times: dict[str, int | None] = dict(connection.execute(_DONE_WITH, key).all())
            applied = {ad_id: day_of(time) for ad_id, time in times.items() if time is not None}
            latest = sorted(sorted(applied), key=applied.__getitem__, reverse=True)[:history_length]
            contents = connection.execute(_CONTENTS, {"ad_ids": latest}) if latest else ()
            history = [
                PastAd(ad=Ad.FromString(ad), date=applied[ad_id].isoformat())
                for ad_id, ad in sorted(contents)
            ]
        return Profile(row.seeker, history, list(times), row.kept)


def _stored_row(connection: sa.Connection, seeker_id: str) -> SeekerRow | None:
    if (row := connection.execute(_STORED, {"seeker_id": seeker_id}).first()) is None:
        return None
    message, kept = row
    return SeekerRow(message, KeptSkills(*json.loads(kept)) if kept else None)


def _row_of(event: Event) -> dict[str, Any]:
    experiment, arm = Assignment.of(event.request_id) or (None, None)
    return {name: getattr(event, name) for name in _EVENT_KEY} | {
        "time": event.time.ToMicroseconds() if event.HasField("time") else now(),
        "rating": event.rating if event.HasField("rating") else None,
        "experiment": experiment,
        "arm": arm,
    }
