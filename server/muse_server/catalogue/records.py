"""What storing ads and storing seekers have in common."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, NamedTuple

import sqlalchemy as sa

from muse_jobs.errors import InvalidInputError
from muse_jobs.schema.messages import MessageT
from muse_server.catalogue import schema
from muse_server.catalogue.database import Database, now

_PAGE_BYTES = 3 << 20
"""Leaves a page within the 4 MiB that a stock client takes."""


class WriteKey(NamedTuple):
    text: str
    digest: bytes
    """Of the request, to tell a retry from a key used twice."""

    @classmethod
    def of(cls, text: str, request: bytes) -> "WriteKey | None":
        return cls(text, hashlib.sha256(request).digest()[:8]) if text else None


def is_retry(database: Database, connection: sa.Connection, key: WriteKey | None) -> bool:
    """Claims the key in this transaction, unless an earlier one has."""
    if key is None:
        return False
    keys = schema.write_keys
    claim = database.insert(keys).values(key=key.text, digest=key.digest, time=now())
    if connection.scalar(claim.on_conflict_do_nothing().returning(keys.c.key)):
        return False
    # The first try may not have reached a synchronous standby, which only a write waits for.
    touch = keys.update().where(keys.c.key == key.text).values(time=keys.c.time)
    if connection.scalar(touch.returning(keys.c.digest)) != key.digest:
        raise InvalidInputError("idempotency_key was already used for a different write")
    return True


class Page(NamedTuple, Generic[MessageT]):
    records: list[MessageT]
    last_id: str | None
    """`None` on the last page."""


@dataclass(frozen=True)
class Records(Generic[MessageT]):
    """Reads the messages of one table."""

    database: Database
    kind: type[MessageT]
    rows: sa.Select[str, bytes]
    """Selects the id and the message."""

    def get(self, ids: Sequence[str]) -> dict[str, MessageT]:
        with self.database.reading() as connection:
            found = connection.execute(self.rows.where(self.rows.selected_columns[0].in_(ids)))
            return {id_: self.kind.FromString(message) for id_, message in found}

    def page(self, after: str, size: int) -> Page[MessageT]:
        key = self.rows.selected_columns[0]
        with self.database.reading() as connection:
            query = self.rows.where(key > after).order_by(key).limit(size + 1)
            rows = connection.execute(query).all()
        totals = accumulate(len(message) for _, message in rows)
        fitting = max(1, sum(total <= _PAGE_BYTES for total in totals))
        kept = rows[: min(size, fitting)]
        records = [self.kind.FromString(message) for _, message in kept]
        return Page(records, kept[-1][0] if len(kept) < len(rows) else None)
