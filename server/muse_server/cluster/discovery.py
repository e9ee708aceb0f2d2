"""Where the shard servers are: addresses given as flags or in a file, and looked up in DNS."""

import asyncio
import logging
import re
import socket
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from muse_jobs.errors import InvalidInputError

_ADDRESS = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*\.?)):(\d{1,5})")
_log = logging.getLogger(__name__)


class Endpoint(NamedTuple):
    address: str
    """An IP address and a port."""
    host: str
    """As it was given, which is what the server's certificate must name."""


class Topology:
    """A look-up or a file that fails changes nothing, so a slip cannot empty the cluster.

    Only a name that is said not to exist loses its addresses.
    """

    def __init__(self, addresses: Sequence[str], file: Path | None) -> None:
        if not addresses and not file:
            raise InvalidInputError("give --shard-server or --topology")
        self._given, self._file = [_split(each, "--shard-server") for each in addresses], file
        self._listed, self._complaint = _read(file) if file else [], ""
        self._resolved: dict[tuple[str, int], list[Endpoint]] = {}

    async def endpoints(self) -> set[Endpoint]:
        try:
            self._listed, self._complaint = _read(self._file) if self._file else [], ""
        except InvalidInputError as error:
            if str(error) != self._complaint:
                _log.error("%s; the servers read before still hold", error)
            self._complaint = str(error)
        names = list({*self._given, *self._listed})
        found = await asyncio.gather(*(self._look_up(*name) for name in names))
        self._resolved = dict(zip(names, found, strict=True))
        return {endpoint for endpoints in found for endpoint in endpoints}

    async def _look_up(self, host: str, port: int) -> list[Endpoint]:
        try:
            found = await asyncio.to_thread(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
        except OSError as error:
            if (host, port) not in self._resolved:
                _log.warning("cannot look up %s: %s", host, error.strerror)
            if error.errno == socket.EAI_NONAME:
                return []
            return self._resolved.get((host, port), [])
        numbers = {str(address[0]) for *_, address in found}
        return [Endpoint(f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}", host) for ip in numbers]


def _read(path: Path) -> list[tuple[str, int]]:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InvalidInputError(f"{path}: cannot be read as TOML: {error}") from error
    addresses = content.pop("shard_servers", None)
    if content or not addresses or not isinstance(addresses, list):
        raise InvalidInputError(f'{path}: must hold just shard_servers = ["host:port", ...]')
    return [_split(str(address), str(path)) for address in addresses]


def _split(address: str, where: str) -> tuple[str, int]:
    parts = _ADDRESS.fullmatch(address.strip())
    if not parts or not 0 < int(parts[3]) < 2**16:
        raise InvalidInputError(f"{where}: {address!r} is not host:port")
    return parts[1] or parts[2], int(parts[3])
