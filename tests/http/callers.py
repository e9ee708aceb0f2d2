"""Callers over HTTP: the Connect project's own client, and bytes on a socket."""

import http.client
import json
import socket
from contextlib import closing
from functools import partial
from types import SimpleNamespace
from urllib.parse import urlsplit

import grpc
import pyqwest
from connectrpc.client import ConnectClientSync
from connectrpc.compat import google_protobuf_binary_codec, google_protobuf_json_codec
from connectrpc.errors import ConnectError
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from google.protobuf import descriptor_pool
from google.protobuf.message_factory import GetMessageClass

from muse_jobs import Client, Tls
from muse_jobs.client.connection import bearer, read_authority, read_identity

RECOMMEND = "/muse_jobs.v1.RecommendationService/Recommend"
JSON = {"Content-Type": "application/json"}
METHODS = [
    method
    for name in ("Recommendation", "Title", "Catalogue", "Admin")
    for method in descriptor_pool.Default().FindServiceByName(f"muse_jobs.v1.{name}Service").methods
]


def path_of(method):
    return f"/{method.containing_service.full_name}/{method.name}"


class _Refused(grpc.RpcError):
    def __init__(self, error):
        self.code, self.details = lambda: grpc.StatusCode[error.code.name], lambda: error.message


class HttpClient(Client):
    """Our client's methods on a stock Connect client, so that a test runs over either transport."""

    def __init__(self, url, *, timeout=60, token=None, tls=None, binary=False):
        tls = tls or Tls()
        key, certificate = read_identity(tls)
        transport = pyqwest.SyncHTTPTransport(
            tls_ca_cert=read_authority(tls.ca),
            tls_key=key,
            tls_cert=certificate,
            proxy=pyqwest.Proxy(url, no_proxy=urlsplit(url).hostname),
        )
        self._stock = ConnectClientSync(
            url.rstrip("/"),
            codec=google_protobuf_binary_codec() if binary else google_protobuf_json_codec(),
            http_client=pyqwest.SyncClient(transport),
        )
        self._timeout, self._metadata = timeout, bearer(token)
        self._channels, self._last_resorts = [transport], {}
        self._methods = {each.name: partial(self._send, each) for each in METHODS}

    def _send(self, method, request, timeout, metadata):
        described = MethodInfo(
            name=method.name,
            service_name=method.containing_service.full_name,
            input=type(request),
            output=GetMessageClass(method.output_type),
            idempotency_level=IdempotencyLevel.UNKNOWN,
            stream_type=StreamType.UNARY,
        )
        try:
            return self._stock.execute_unary(
                request=request, method=described, headers=dict(metadata), timeout_ms=timeout * 1000
            )
        except ConnectError as error:
            raise _Refused(error) from error


def outcome_of(client, method, request=None):
    """The answer, or the code and the message. With no request, an empty one is sent."""
    request = GetMessageClass(method.input_type)() if request is None else request
    try:
        return client._methods[method.name](request, timeout=60, metadata=client._metadata)
    except grpc.RpcError as error:
        return error.code(), error.details()


def fetch(url, path=RECOMMEND, body=b'{"seeker": {}}', headers=JSON, verb="POST"):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request(verb, path, body, headers)
        answer = connection.getresponse()
        content = answer.read()
    is_json = content and answer.headers["Content-Type"] == "application/json"
    return SimpleNamespace(
        status=answer.status,
        headers=answer.headers,
        body=json.loads(content) if is_json else content,
    )


def socket_to(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=60)
