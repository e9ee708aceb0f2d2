"""What a machine remembers of a PostgreSQL catalogue, so that a server can start while it is down.

A database that is down and a URL that is wrong look alike. Only a URL that has worked on this
machine before counts as an outage, and the same note says which catalogue it was and which release
was active. Without it a server could neither choose its release nor tell gateways whose it is.
"""

import hashlib
import logging
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from muse_jobs.environment import cache_home
from muse_jobs.io.files import written_aside
from muse_server.catalogue.urls import url_of
from muse_server.cluster.releases import Rollout

_log = logging.getLogger(__name__)


class LastContact(BaseModel, frozen=True):
    catalogue_id: str | None
    rollout: Rollout

    @classmethod
    def read(cls, location: str) -> Self | None:
        try:
            return cls.model_validate_json(_path(location).read_bytes())
        except (OSError, ValidationError):
            return None

    def write(self, location: str) -> None:
        try:
            _path(location).parent.mkdir(0o700, parents=True, exist_ok=True)
            with written_aside(_path(location)) as draft:
                draft.write_text(self.model_dump_json())
        except OSError as error:
            _log.warning("a restart will need the database: %s; set MUSE_CACHE", error)


def _path(location: str) -> Path:
    """A hash of the password could be cracked, so it is left out."""
    location = str(url_of(location).difference_update_query(["password", "sslpassword"]))
    return (
        cache_home() / "catalogues" / f"{hashlib.sha256(location.encode()).hexdigest()[:16]}.json"
    )
