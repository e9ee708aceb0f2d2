"""Seekers and their events."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from muse_jobs.ab_tests.assignment import Assignment
from muse_jobs.errors import NotFoundError
from muse_jobs.features.history import MAX_PAST_ADS
from muse_jobs.io.tables.events import GOOD_RATING
from muse_jobs.schema.columns import PastKind
from muse_jobs.v1.catalogue_pb2 import Event, StoredSeeker
from muse_jobs.v1.records_pb2 import Seeker
from muse_server.catalogue.database import MICROSECONDS_PER_DAY, Database, now
from muse_server.catalogue.records import Records, WriteKey, is_retry
from muse_server.catalogue.release_counts import COUNTED_EVENTS, ReleaseCounts, addition, release_of
from muse_server.catalogue.schema import ERASED, MAY_SHOW_INTEREST, ads, events, seekers
from muse_server.catalogue.versions import SEEKER_VERSIONS

MAX_LEFT_OUT = 10_000
RATINGS = (Event.RATED_OVERALL, Event.RATED_FIT, Event.RATED_CHANCE)
_EVENT_KEY = tuple(column.name for column in events.primary_key)
_IN_HISTORY = (Event.APPLIED, Event.HIRED)
_RULING_OUT = (*_IN_HISTORY, Event.DISMISSED)
_LATEST_READ = 2 * MAX_PAST_ADS
"""Of a seeker's clicks and ratings, however many they have. It leaves room for repeats."""

# Built once: building a statement costs more than running it.
_STORED = sa.select(seekers.c.seeker_id, seekers.c.message, seekers.c.inferred_skills).where(
    seekers.c.seeker_id.in_(sa.bindparam("seeker_ids", expanding=True))
)
_DONE_WITH = (
    sa.select(
        events.c.ad_id,
        sa.func.min(events.c.time).filter(events.c.kind.in_(_IN_HISTORY)).label("applied"),
    )
    .where(events.c.seeker_id == seekers.c.seeker_id, events.c.kind.in_(_RULING_OUT))
    .group_by(events.c.ad_id)
    .order_by(sa.func.max(events.c.time).desc())
    .limit(MAX_LEFT_OUT)
    .correlate(seekers)
    .subquery()
)
_POSITION = (
    sa.select(ads.c.position)
    .where(_DONE_WITH.c.applied.is_not(None), ads.c.ad_id == _DONE_WITH.c.ad_id)
    .scalar_subquery()
)
_OTHERS = events.alias()
_IS_RULED_OUT = sa.exists().where(
    _OTHERS.c.seeker_id == events.c.seeker_id,
    _OTHERS.c.kind.in_(_RULING_OUT),
    _OTHERS.c.ad_id == events.c.ad_id,
)
_LATEST = (
    sa.select(*events.c["ad_id", "time", "kind", "rating"])
    .where(events.c.seeker_id == seekers.c.seeker_id, MAY_SHOW_INTEREST, ~_IS_RULED_OUT)
    .order_by(events.c.time.desc(), events.c.ad_id.desc())
    .limit(_LATEST_READ)
    .correlate(seekers)
    .subquery()
)
_RATING = sa.func.coalesce(
    sa.func.max(_LATEST.c.rating).filter(_LATEST.c.kind == Event.RATED_OVERALL),
    sa.func.max(_LATEST.c.rating),
)
_CLICKED = (
    sa.select(_LATEST.c.ad_id, sa.func.max(_LATEST.c.time).label("time"))
    .group_by(_LATEST.c.ad_id)
    # As in training, a good rating counts as a click.
    .having((sa.func.min(_LATEST.c.kind) == Event.CLICKED) | (_RATING >= GOOD_RATING))
    .order_by(sa.func.max(_LATEST.c.time).desc(), _LATEST.c.ad_id.desc())
    .limit(MAX_PAST_ADS)
    .subquery()
)
_CLICKED_POSITION = (
    sa.select(ads.c.position).where(ads.c.ad_id == _CLICKED.c.ad_id).scalar_subquery()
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
    history: list[tuple[str, int, int, PastKind]]
    """In order of id: each ad, the day's number, the log position of its last write, the kind."""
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
        # One row a seeker: at each row, SQLite hands the GIL over and must wait to get it back.
        done_with = database.json_rows(_DONE_WITH.c.ad_id, _DONE_WITH.c.applied, _POSITION)
        clicked = database.json_rows(_CLICKED.c.ad_id, _CLICKED.c.time, _CLICKED_POSITION)
        self._profiles = _STORED.add_columns(
            sa.select(done_with).scalar_subquery(), sa.select(clicked).scalar_subquery()
        )

    def upsert(self, written: Sequence[StoredSeeker], key: WriteKey | None = None) -> None:
        messages = {each.seeker.seeker_id: each.SerializeToString() for each in written}
        # In one order, so that two batches cannot each wait for a row of the other.
        rows = [{"seeker_id": id_, "message": each} for id_, each in sorted(messages.items())]
        create_or_lock = self._database.insert(seekers).on_conflict_do_update(
            index_elements=[seekers.c.seeker_id], set_={"inferred_skills": None}, where=sa.false()
        )
        update = seekers.update().where(seekers.c.seeker_id == sa.bindparam("id"))
        with self._database.writing() as connection:
            if rows and not is_retry(self._database, connection, key):
                connection.execute(create_or_lock, rows)
                if changed := SEEKER_VERSIONS.keep(self._database, connection, messages):
                    changes = [{"id": id_, "message": messages[id_]} for id_ in changed]
                    connection.execute(update.values(inferred_skills=None), changes)

    def row(self, seeker_id: str) -> SeekerRow | None:
        with self._database.reading() as connection:
            row = connection.execute(_STORED, {"seeker_ids": [seeker_id]}).first()
        return row and _seeker_row(row.message, row.inferred_skills)

    def keep_skills(self, seeker_id: str, message: bytes, kept: KeptSkills) -> None:
        """Does nothing if the seeker has been changed or erased since `message` was read."""
        update = seekers.update().filter_by(seeker_id=seeker_id, message=message)
        with self._database.writing() as connection:
            connection.execute(update.values(inferred_skills=json.dumps(kept)))

    def delete(self, seeker_ids: Sequence[str], key: WriteKey | None = None) -> None:
        with self._database.writing() as connection:
            if not is_retry(self._database, connection, key):
                connection.execute(seekers.delete().where(seekers.c.seeker_id.in_(seeker_ids)))

    def record(self, happened: Sequence[Event]) -> dict[str, ReleaseCounts]:
        """Returns what the events that were new add to each release's counts."""
        rows, insert = [_row_of(event) for event in happened], self._database.insert(events)
        given = insert.excluded
        upsert = insert.on_conflict_do_update(
            index_elements=_EVENT_KEY,
            set_={"rating": given.rating, "time": given.time},
            where=given.rating.is_not(None) & (given.time >= events.c.time),
        )
        added: dict[str, ReleaseCounts] = {}
        with self._database.writing() as connection:
            for key in (seekers.c.seeker_id, ads.c.ad_id):
                named = [row[key.name] for row in rows]
                stored = sa.select(key).where(key.in_(set(named)), key.table.c.message != ERASED)
                known = set(connection.scalars(stored))
                for number, id_ in enumerate(named):
                    if id_ not in known:
                        raise NotFoundError(f"events[{number}].{key.name} is not in the catalogue")
            if rows:
                written = upsert.returning(events.c.request_id, events.c.kind)
                for request_id, kind in connection.execute(written, _each_once(rows)):
                    if kind in COUNTED_EVENTS and (release_id := release_of(request_id)):
                        own = added.setdefault(release_id, ReleaseCounts("", Counter()))
                        own.counts[COUNTED_EVENTS[kind]] += 1
            if added:
                connection.execute(addition(self._database, added))
        return added

    def profiles(
        self, seeker_ids: Collection[str], history_length: int, *, with_clicks: bool = True
    ) -> dict[str, Profile]:
        """Of those that exist. An ad is in a history once: at its first application, or else at its
        latest click, unless it was dismissed.
        """
        with self._database.reading() as connection:
            rows = connection.execute(self._profiles, {"seeker_ids": [*seeker_ids]}).all()
        found = {}
        for seeker_id, message, kept, done_with, clicked in rows:
            own = json.loads(done_with or "[]")
            applied = sorted(
                (-(time // MICROSECONDS_PER_DAY), ad_id, position)
                for ad_id, time, position in own
                if time is not None
            )
            history = [
                (ad_id, -age, position, PastKind.APPLICATION)
                for age, ad_id, position in applied[:history_length]
            ]
            if with_clicks and clicked:
                history += [
                    (ad_id, time // MICROSECONDS_PER_DAY, position, PastKind.CLICK)
                    for ad_id, time, position in json.loads(clicked)
                ]
            left_out = [ad_id for ad_id, _, _ in own]
            found[seeker_id] = Profile(_seeker_row(message, kept), sorted(history), left_out)
        return found


def _seeker_row(message: bytes, kept: str | None) -> SeekerRow:
    return SeekerRow(message, KeptSkills(*json.loads(kept)) if kept else None)


def _each_once(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """In order of key: the first of equal events, and the latest of equal ratings.

    One statement cannot write a row twice, and in one order two batches cannot wait for each other.
    """
    kept: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in sorted(rows, key=itemgetter(*_EVENT_KEY, "time")):
        if (key := itemgetter(*_EVENT_KEY)(row)) not in kept or row["rating"] is not None:
            kept[key] = row
    return [*kept.values()]


def _row_of(event: Event) -> dict[str, Any]:
    experiment, arm = Assignment.of(event.request_id) or (None, None)
    return {name: getattr(event, name) for name in _EVENT_KEY} | {
        "time": event.time.ToMicroseconds() if event.HasField("time") else now(),
        "rating": event.rating if event.HasField("rating") else None,
        "experiment": experiment,
        "arm": arm,
        "position": event.position if event.HasField("position") else None,
    }
