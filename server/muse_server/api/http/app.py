"""What a request meets before a servicer: the checks of its head, and the page's files."""

import json
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any

from muse_jobs.client.connection import MAX_REQUEST_BYTES
from muse_jobs.errors import MuseError, OverloadedError
from muse_server.api.authentication import Tokens
from muse_server.api.http.calls import CONTENT_TYPES, TOO_LARGE, Calls, connect_code
from muse_server.api.http.origins import Origins
from muse_server.api.methods import Method
from muse_server.api.shedding import is_shed
from muse_server.cluster.batcher import REFUSAL

Event = dict[str, Any]
Send = Callable[[Event], Awaitable[None]]

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_FILE_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
    ".json": "application/json",
}
_ALWAYS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_PREFLIGHT = {
    "access-control-allow-methods": "POST",
    "access-control-allow-headers": "authorization, connect-protocol-version, connect-timeout-ms, "
    "content-encoding, content-type, traceparent, tracestate, x-user-agent",
    "access-control-max-age": "7200",
}
_STATUSES = {
    "unauthenticated": HTTPStatus.UNAUTHORIZED,
    "permission_denied": HTTPStatus.FORBIDDEN,
    "resource_exhausted": HTTPStatus.TOO_MANY_REQUESTS,
}


@dataclass(frozen=True)
class _Answer:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


class HttpApp:
    """An ASGI application."""

    def __init__(self, methods: Iterable[Method], tokens: Tokens | None, origins: Origins) -> None:
        self._methods = {method.path: method for method in methods}
        self._tokens, self._origins, self._files = tokens, origins, _files()
        self._calls: Any = Calls(self._methods.values())

    async def __call__(self, scope: Event, receive: object, send: Send) -> None:
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        added = _ALWAYS
        if (origin := headers.get("origin")) and origin in self._origins.allowed:
            added = _ALWAYS | {
                "access-control-allow-origin": origin,
                "access-control-expose-headers": "trailer-request-id",
            }
        try:
            answer = self._own_answer(scope["method"], scope["path"], headers)
        except MuseError as error:
            code = connect_code(error.status).value
            answer = _error(_STATUSES[code], code, str(error))
        if answer:
            await _respond(send, answer.status, _encoded(answer.headers | added), answer.body)
            return
        start: Event = {}

        async def send_whole(event: Event) -> None:
            if event["type"] == "http.response.start":
                start.update(event)
            else:
                await _respond(
                    send, start["status"], [*start["headers"], *_encoded(added)], event["body"]
                )

        # The library reads every header as UTF-8, and another program's cookie may not be.
        scope["headers"] = [header for header in scope["headers"] if header[1].isascii()]
        await self._calls(scope, receive, send_whole)

    def _own_answer(self, verb: str, path: str, headers: dict[str, str]) -> _Answer | None:
        """`None` for a call that may go on. No body has been read yet."""
        self._origins.check(headers.get("host", ""), headers.get("origin"))
        if path in self._files:
            return self._files[path] if verb in ("GET", "HEAD") else _wrong_verb("GET, HEAD")
        if not (method := self._methods.get(path)):
            message = "there is no such call; /openapi.json lists them"
            return _error(HTTPStatus.NOT_FOUND, "unimplemented", message)
        if verb != "POST":
            return (
                _Answer(HTTPStatus.OK, b"", _PREFLIGHT)
                if verb == "OPTIONS"
                else _wrong_verb("POST")
            )
        # Another site's page can send a form's types without the browser asking us first.
        if headers.get("content-type", "").partition(";")[0].strip().lower() not in CONTENT_TYPES:
            message = f"Content-Type must be {' or '.join(CONTENT_TYPES)}"
            return _error(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "invalid_argument", message)
        if self._tokens and (error := self._tokens.refusal(path, headers.get("authorization", ""))):
            raise error
        if int(headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            raise OverloadedError(TOO_LARGE)  # As gRPC has it.
        if is_shed(method):
            raise OverloadedError(REFUSAL)
        return None


def _files() -> dict[str, _Answer]:
    """They hold nothing of the catalogue, and so need no token."""
    files, here = {}, Path(__file__).parent
    page = (path for suffix in _FILE_TYPES for path in here.glob(f"page/*{suffix}"))
    for path in (here / "openapi.json", *page):
        headers = {"content-type": _FILE_TYPES[path.suffix], "content-security-policy": _POLICY}
        name = path.name.removesuffix("index.html")
        files[f"/{name}"] = _Answer(HTTPStatus.OK, path.read_bytes(), headers)
    return files


def _wrong_verb(allowed: str) -> _Answer:
    message = f"this path takes {allowed}"
    return _error(HTTPStatus.METHOD_NOT_ALLOWED, "unimplemented", message, allow=allowed)


def _error(status: int, code: str, message: str, **headers: str) -> _Answer:
    if status == HTTPStatus.UNAUTHORIZED:
        headers["www-authenticate"] = "Bearer"
    body = json.dumps({"code": code, "message": message}).encode()
    return _Answer(status, body, headers | {"content-type": "application/json"})


def _encoded(headers: dict[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode()) for name, value in headers.items()]


async def _respond(
    send: Send, status: int, headers: list[tuple[bytes, bytes]], body: bytes
) -> None:
    headers.append((b"content-length", b"%d" % len(body)))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
