"""Syncing the file that some shards were built from, the first time that they are served."""

import logging
from pathlib import Path

import sqlalchemy as sa

from muse_jobs.index.snapshot import ShardList, read_source_file
from muse_server.catalogue import sync
from muse_server.catalogue.database import Database
from muse_server.catalogue.schema import files, sources
from muse_server.cluster.rollout_store import RolloutStore

_log = logging.getLogger(__name__)


def sync_once(database: Database, folder: Path, listing: ShardList) -> None:
    """Any number of servers may call this together. One syncs, and the others wait for it."""
    log_offset, file = listing.log_offset, listing.log_offset.file
    if not (store := RolloutStore(database)).needs_sync(log_offset):
        return
    with database.sync_lock():
        if not store.needs_sync(log_offset):
            return
        if _is_outdated(database, listing):
            _log.warning("%s: not synced, since the catalogue has newer ads of its source", folder)
            key = {"source": file.source, "digest": log_offset.epoch, "modified": file.modified}
            with database.writing() as connection:
                connection.execute(files.insert().values(key))
            return
        ads = read_source_file(folder, listing)
        found = sync.compare(database, file.source, ads)
        remedy = "first give it to `muse catalogue sync --force`"
        sync.require_plausible(found, folder, file.source, remedy)
        sync.apply(database, log_offset, ads, found)
        _log.info("%s: synced: %s", folder, sync.describe(found.counts))


def _is_outdated(database: Database, listing: ShardList) -> bool:
    """A file's own date is not enough to tell, since a download can keep an old one."""
    file, rollout = listing.log_offset.file, RolloutStore(database).read()
    if listing.release_id in (each.id for each in (rollout.active, rollout.previous) if each):
        return True  # It served before the catalogue kept a list of files.
    newer = sa.select(sources.c.source).where(
        sources.c.source == file.source,
        sources.c.modified > file.modified,
        sources.c.synced > file.read,
    )
    with database.reading() as connection:
        return connection.scalar(newer) is not None
