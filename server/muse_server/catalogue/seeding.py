"""Filling an empty catalogue with the ads of shards that were built from a file."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.search.snapshot import ADS_FILE, ShardList, verify_snapshots
from muse_jobs.tables.messages import to_message
from muse_jobs.v1.records_pb2 import Ad
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database


def seed_or_check(database: Database, folder: Path, listing: ShardList) -> None:
    store, origin = AdStore(database), listing.origin
    head = store.head()
    if origin.catalogue_id not in (None, head.catalogue_id):
        raise InvalidInputError(
            f"{folder}: built from catalogue {origin.catalogue_id}, and {database.name} is "
            "another; give that one as --database"
        )
    if head.position == 0:
        verify_snapshots(folder, listing)  # Not in the transaction, which may not idle for long.
        store.seed(_ads_of(folder, listing), origin.stamp)


def _ads_of(folder: Path, listing: ShardList) -> Iterator[list[Ad]]:
    for entry in listing.shards.values():
        for piece in pl.read_parquet(folder / entry.folder / ADS_FILE, glob=False).iter_slices():
            yield [to_message(Ad, row) for row in piece.iter_rows(named=True)]
