"""Reading `--database`, and showing it without its password."""

import re

import sqlalchemy as sa

from muse_jobs.errors import InvalidInputError

_WRONG = "--database must be a postgresql:// URL or a SQLite file"
_PARTS = re.compile(r"([\w+]+://(?:[^:/]*(?::[^@]*)?@)?)([^/?]*)(.*)", re.DOTALL)
"""What comes before the hosts, the hosts, and the rest, as SQLAlchemy divides them."""
_HOST = re.compile(r"(?:\[([^\]@]+)\]|([^:@\[\]]*))(?::(\d*))?")


def url_of(location: str) -> sa.URL:
    """libpq's `host:port,host:port` becomes the `host` and `port` lists that SQLAlchemy reads."""
    if "://" not in location:
        return sa.URL.create("sqlite", database=location)
    if not (parts := _PARTS.fullmatch(location)):
        raise InvalidInputError(_WRONG)
    start, authority, rest = parts.groups()
    hosts = [*filter(None, map(_HOST.fullmatch, authority.split(",")))]
    if len(hosts) <= authority.count(","):  # It may be part of a password, so it is not quoted.
        raise InvalidInputError(f"{_WRONG}; check its hosts, and write an @ in a password as %40")
    try:
        url = sa.make_url(location if len(hosts) == 1 else start + rest)
    except (sa.exc.ArgumentError, ValueError):
        raise InvalidInputError(_WRONG) from None
    if len(hosts) > 1:
        names, ports = (each[1] or each[2] for each in hosts), (each[3] or "" for each in hosts)
        url = url.update_query_dict({"host": ",".join(names), "port": ",".join(ports)})
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return sa.URL.create("sqlite", database=url.database)
    raise InvalidInputError(_WRONG)


def name_of(url: sa.URL) -> str:
    """Of the query it shows only the hosts, since the rest can hold a password."""
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    query = url.normalized_query
    hosts, ports = (",".join(query.get(key, ())).split(",") for key in ("host", "port"))
    if not any(hosts):
        return str(url.set(query={}))
    ports *= 1 if len(ports) > 1 else len(hosts)
    shown = (f"{host}:{port}" if port else host for host, port in zip(hosts, ports, strict=False))
    user = f"{url.username}@" if url.username else ""
    return f"{url.drivername}://{user}{','.join(shown)}/{url.database or ''}"
