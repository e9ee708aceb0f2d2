"""Finding the catalogue of some shards, without starting a second one by mistake."""

import logging
from pathlib import Path

from muse_jobs.errors import InvalidInputError
from muse_jobs.index.snapshot import ShardList
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database

_log = logging.getLogger(__name__)


def default_location(shards: Path, listing: ShardList) -> str:
    """SHARDS.sqlite. Another catalogue beside it may be a backup, so only the user can choose."""
    own = Path(f"{shards.resolve()}.sqlite")
    if own.exists():
        return str(own)
    others = sorted(map(str, own.parent.glob("*.sqlite")))
    if others:
        raise InvalidInputError(
            f"{shards}: has no catalogue of its own, and {' and '.join(others)} may hold your "
            f"seekers and events; give that as --database, or --database {own} to start a new one"
        )
    if listing.log_offset.catalogue_id:
        raise InvalidInputError(f"{shards}: built from a catalogue; give that one as --database")
    _log.warning("starting a new catalogue in %s; --database names one that exists", own)
    return str(own)


def open_for(location: str, shards: Path, listing: ShardList) -> Database:
    """Shards of a file fit any catalogue, and create it. Those of a catalogue fit that one."""
    database, wanted = Database(location), listing.log_offset.catalogue_id
    if wanted is None or database.revision():
        database.prepare(create=True)
        if wanted in (None, AdStore(database).head().catalogue_id):
            return database
    database.close()
    raise InvalidInputError(
        f"{shards}: built from catalogue {wanted}, and {database.name} is another; "
        "give that one as --database"
    )
