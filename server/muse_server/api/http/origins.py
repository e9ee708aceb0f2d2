"""Keeping other sites' pages out.

A browser lets any page send a request to a port on its user's machine or network. It names that
page in `Origin`. A page can also point its own DNS name at our address, and so seem to be ours, but
`Host` then gives it away.
"""

import ipaddress
import re

from muse_jobs.errors import InvalidInputError, PermissionDeniedError
from muse_server.api.authentication import is_loopback
from muse_server.options import ServerSettings

_AUTHORITY = r"(?P<name>[a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?"
_HOST, _ORIGIN = re.compile(_AUTHORITY), re.compile(rf"(?P<scheme>https?)://{_AUTHORITY}/?")
_USUAL_PORTS = {"http": "80", "https": "443"}


class Origins:
    def __init__(self, settings: ServerSettings) -> None:
        """Refuses HTTP options that cannot work."""
        http, host = settings.http, settings.network.host
        if http.http_port is None and (http.allow_origin or http.allow_host):
            raise InvalidInputError("--allow-origin and --allow-host need --http-port")
        if http.http_port and http.http_port in (settings.port, settings.telemetry.metrics_port):
            raise InvalidInputError("--http-port must differ from --port and --metrics-port")
        self.allowed = frozenset(map(_as_browsers_send, http.allow_origin or ()))
        self._names = {host.lower(), *map(_allowed_name, http.allow_host or ())}
        self._is_exposed, self._has_tls = not is_loopback(host), bool(settings.security.tls_cert)

    def check(self, host: str, origin: str | None) -> None:
        if not self._is_ours(host := host.lower()):
            raise PermissionDeniedError("this Host is not the server's; see --allow-host")
        # A proxy in front may speak TLS where we do not.
        own = f"https://{host}", None if self._has_tls else f"http://{host}"
        if origin is not None and origin not in own and origin not in self.allowed:
            raise PermissionDeniedError("this Origin may not call the server; see --allow-origin")

    def _is_ours(self, host: str) -> bool:
        """On any port, since a tunnel or a container's mapping changes it."""
        if not (parts := _HOST.fullmatch(host)):
            return False
        name = parts["name"].strip("[]")
        if name in self._names or is_loopback(name):
            return True
        # A browser checks a name against the certificate, and an address cannot be pointed at us.
        return self._is_exposed and (self._has_tls or _is_address(name))


def _as_browsers_send(origin: str) -> str:
    if not (parts := _ORIGIN.fullmatch(origin.lower())):
        raise InvalidInputError(
            f"--allow-origin takes a scheme and a host, as in https://example.org, not {origin!r}"
        )
    return parts[0].removesuffix("/").removesuffix(f":{_USUAL_PORTS[parts['scheme']]}")


def _allowed_name(host: str) -> str:
    if not (parts := _HOST.fullmatch(host.lower())):
        raise InvalidInputError(f"--allow-host takes a name, as in example.org, not {host!r}")
    return parts["name"].strip("[]")


def _is_address(name: str) -> bool:
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return False
