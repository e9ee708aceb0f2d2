"""The public services over HTTP, by the Connect protocol's unary calls, and the page.

A call is `POST /muse_jobs.v1.SERVICE/METHOD` over HTTP/1.1, with the
[request](grpc.md) as its body. `/grpc.health.v1.Health/Check` is served too. The page's files and
`/openapi.json` need no token.

| Header | Meaning |
|---|---|
| `Content-Type` | `application/json` or `application/proto`. Any other gets 415 |
| `Authorization` | `Bearer TOKEN` |
| `Connect-Timeout-Ms` | The deadline |
| `Content-Encoding`, `Accept-Encoding` | They may be `gzip` |
| `traceparent` | The trace to continue |
| `Trailer-Request-Id` | In an error from a servicer: the id of its log line |

A field may be spelt `pageSize` or `page_size`. An unknown one is refused, since a misspelt filter
would filter nothing. An answer uses the first spelling, leaves out fields that have their default,
and gives 64-bit integers as strings. A mask is one string, as in `"title,experienceMonths"`.

An error is `{"code": "not_found", "message": "..."}`, with gRPC's code in lower case.

| Status | Codes |
|---|---|
| 400 | `invalid_argument`, `failed_precondition` |
| 401, 403 | `unauthenticated`, `permission_denied` |
| 404 | `not_found`, or `unimplemented` for an unknown call |
| 429 | `resource_exhausted`, for overload or a body that is too large |
| 500, 503, 504 | `internal`, `unavailable`, `deadline_exceeded` |

A body may have 4 MiB, also once unpacked, and 16 levels of nesting. A request has 10 seconds to
arrive, or its connection is closed. An idle connection is closed after 75 seconds.

These get 403:

- An `Origin` that is neither the server's own nor given as `--allow-origin`.
- A `Host` that is not loopback, `--host` or an `--allow-host`. A server that listens beyond
  loopback also takes any IP address, and with TLS any name, since callers check its certificate.
"""
