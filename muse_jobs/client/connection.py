"""How every link is secured and kept alive.

A host that is lost sends no reset. Its callers must notice, fail to reconnect, and still have time
to try another within the default deadline of 10 s. So they wait 3 s for an acknowledgement, a ping
or a handshake. gRPC's own threads answer all three, however busy Python is.
"""

import os
import re
import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

from muse_jobs.errors import InvalidInputError

MAX_REQUEST_BYTES = 4 << 20
_SILENT_MILLISECONDS = 3_000
KEEPALIVE = [
    ("grpc.keepalive_time_ms", 2_000),
    ("grpc.keepalive_timeout_ms", _SILENT_MILLISECONDS),  # It is TCP's user timeout too.
    ("grpc.http2.ping_timeout_ms", _SILENT_MILLISECONDS),  # By default, a minute.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
]
SERVER_KEEPALIVE = [
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 1_000),  # What it bears from callers.
]
QUICK_RECONNECTS = [
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.min_reconnect_backoff_ms", _SILENT_MILLISECONDS),  # Despite its name, a timeout.
]
NO_PROXY = [("grpc.enable_http_proxy", 0)]
DEPENDENCIES = "muse_jobs.v1.Dependencies"
"""In health checks: whether a gateway reaches its database, its Triton and every shard."""
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files. With no `ca`, the public authorities are trusted.

    `certificate` and `key` are the caller's own, for a server that asks for mutual TLS.
    """

    ca: PathLike | None = None
    certificate: PathLike | None = None
    key: PathLike | None = None


def proxy_options(target: str) -> list[tuple[str, int]]:
    """gRPC sends even a call to this machine through the environment's proxy."""
    return NO_PROXY if target.startswith(("127.", "localhost:", "[::1]:")) else []


def channel_credentials(tls: Tls) -> grpc.ChannelCredentials:
    return grpc.ssl_channel_credentials(read_authority(tls.ca), *read_identity(tls))


def read_authority(path: PathLike | None) -> bytes | None:
    if path is None:
        return None
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except OSError as error:
        raise InvalidInputError(f"{path}: {_reason(error, 'not a PEM certificate')}") from error
    return Path(path).read_bytes()


def read_identity(tls: Tls) -> tuple[bytes, bytes] | tuple[None, None]:
    """The key and the certificate. Of a wrong pair, gRPC would say only that it cannot connect."""
    if tls.certificate is None and tls.key is None:
        return None, None
    if tls.certificate is None or tls.key is None:
        raise InvalidInputError("give a TLS certificate and its key together")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(tls.certificate, tls.key, "")
    except OSError as error:
        reason = _reason(error, "not a PEM certificate and its unencrypted key")
        raise InvalidInputError(f"{tls.certificate} and {tls.key}: {reason}") from error
    return Path(tls.key).read_bytes(), Path(tls.certificate).read_bytes()


def bearer(token: str | None) -> tuple[tuple[str, str], ...]:
    """A call's metadata."""
    if not token:
        return ()
    if not re.fullmatch(r"[!-~]+", token := token.strip()):
        raise InvalidInputError("a token must be printable ASCII with no spaces")
    return (("authorization", f"Bearer {token}"),)


def _reason(error: OSError, if_unreadable: str) -> str | None:
    return if_unreadable if isinstance(error, ssl.SSLError) else error.strerror
