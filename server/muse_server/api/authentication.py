"""Who may connect, and what each token may call."""

import hashlib
import ipaddress
import logging
import time
import tomllib
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import grpc
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from muse_jobs.client.connection import read_authority, read_identity
from muse_jobs.errors import (
    InvalidInputError,
    MuseError,
    PermissionDeniedError,
    UnauthenticatedError,
)
from muse_server.options import Security
from muse_server.telemetry.metrics import REQUESTS

Scope = Literal["read", "write", "seekers", "admin"]
_HEALTH = "/grpc.health.v1.Health/"
_RELOAD_SECONDS = 1.0
_log = logging.getLogger(__name__)


def require_protection(host: str, security: Security) -> None:
    """Refuses settings that are incomplete, or that would expose a server by mistake."""
    if bool(security.tls_cert) != bool(security.tls_key):
        raise InvalidInputError("give --tls-cert and --tls-key together")
    if security.tls_client_ca and not security.tls_cert:
        raise InvalidInputError("--tls-client-ca needs --tls-cert and --tls-key")
    protected = security.tls_cert and (security.tokens or security.tls_client_ca)
    if not (protected or security.insecure or is_loopback(host)):
        raise InvalidInputError(
            f"listening on {host} needs --tls-cert, with --tokens or --tls-client-ca; "
            "or say --insecure"
        )
    server_credentials(security)
    read_authority(security.tls_ca)
    if security.tokens:
        _read_tokens(security.tokens)


def server_credentials(security: Security) -> grpc.ServerCredentials | None:
    if not (security.tls_cert and security.tls_key):
        return None
    identity = read_identity(security.outgoing_tls)
    callers = read_authority(security.tls_client_ca)
    return grpc.ssl_server_credentials([identity], callers, callers is not None)


class _Grant(BaseModel, extra="forbid"):
    token: Annotated[str, Field(min_length=16, max_length=512, pattern=r"^[!-~]+$")]
    scopes: Annotated[frozenset[Scope], Field(min_length=1)]


class Tokens:
    """Every call but health needs a token. The file is read again, so tokens rotate in place."""

    def __init__(self, path: Path, scopes: Mapping[str, Scope]) -> None:
        """A method that is not in `scopes`, such as reflection, takes any token."""
        self._path, self._needs = path, scopes
        self._grants, self._read_at, self._complaint = _read_tokens(path), time.monotonic(), ""

    def refusal(self, method: str, authorization: str) -> MuseError | None:
        """A call that is refused is counted."""
        if method.startswith(_HEALTH):
            return None
        scheme, _, token = authorization.partition(" ")
        held = self._current().get(_digest(token)) if scheme.lower() == "bearer" else None
        needed = self._needs.get(method)
        if held is None:
            error: MuseError = UnauthenticatedError("this call needs a valid bearer token")
        elif needed and needed not in held:
            error = PermissionDeniedError(f"this call needs the {needed} scope")
        else:
            return None
        REQUESTS.labels(method.rpartition("/")[2] if needed else "other", error.status.name).inc()
        return error

    def _current(self) -> dict[bytes, frozenset[Scope]]:
        if time.monotonic() - self._read_at > _RELOAD_SECONDS:
            self._read_at = time.monotonic()
            try:
                self._grants, self._complaint = _read_tokens(self._path), ""
            except InvalidInputError as error:
                if str(error) != self._complaint:
                    _log.error("%s; the tokens read before still hold", error)
                self._complaint = str(error)
        return self._grants


class TokenCheck(grpc.aio.ServerInterceptor):  # type: ignore[misc]
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], call: grpc.HandlerCallDetails
    ) -> Any:
        authorization = dict(call.invocation_metadata).get("authorization", "")
        if not (error := self._tokens.refusal(call.method, authorization)):
            return await continuation(call)

        async def refuse(_: object, context: grpc.aio.ServicerContext) -> None:
            await context.abort(error.status, str(error))

        return grpc.stream_stream_rpc_method_handler(refuse)


def _read_tokens(path: Path) -> dict[bytes, frozenset[Scope]]:
    """By digest, so that the time of a look-up says nothing of a token."""
    try:
        grants = TypeAdapter(dict[str, _Grant]).validate_python(
            tomllib.loads(path.read_text(encoding="utf-8-sig"))
        )
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"][:2]))
        raise InvalidInputError(f"{path}: {name}: {problem['msg']}") from None
    except (OSError, ValueError) as error:
        raise InvalidInputError(f"{path}: cannot be read as TOML: {error}") from error
    scopes: dict[bytes, frozenset[Scope]] = {}
    for grant in grants.values():
        scopes[_digest(grant.token)] = scopes.get(_digest(grant.token), frozenset()) | grant.scopes
    return scopes


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
