"""Which names and sites pass, by where a server listens. Nothing listens here."""

from pathlib import Path

import pytest

from muse_jobs import InvalidInputError, PermissionDeniedError
from muse_server.api.http.origins import Origins
from muse_server.options import (
    HttpOptions,
    NetworkOptions,
    Security,
    ServerSettings,
    Telemetry,
    Triton,
)

TLS = Security(Path("cert.pem"), Path("key.pem"))
PLAIN = Security()


def origins(host="127.0.0.1", security=PLAIN, **options):
    http = HttpOptions(**{"http_port": 8080} | options)
    network = NetworkOptions(host)
    return Origins(
        ServerSettings(Path(), 0, None, network, security, Telemetry(), Triton(), http=http)
    )


def passes(guard, host, origin=None):
    try:
        guard.check(host, origin)
    except PermissionDeniedError:
        return False
    return True


@pytest.mark.parametrize(
    ("host", "security", "passed"),
    [
        ("127.0.0.1", PLAIN, ["localhost"]),
        ("127.0.0.1", TLS, ["localhost"]),
        ("0.0.0.0", PLAIN, ["localhost", "192.0.2.1:80"]),
        ("Muse.test", PLAIN, ["localhost", "192.0.2.1:80", "muse.test"]),
        ("0.0.0.0", TLS, ["localhost", "192.0.2.1:80", "muse.test"]),
    ],
)
def test_a_name_passes_only_where_another_site_cannot_point_it_at_us(host, security, passed):
    names = "localhost", "192.0.2.1:80", "muse.test", "", "a b", "localhost:x"
    assert [name for name in names if passes(origins(host, security), name)] == passed


def test_a_plain_page_of_our_own_name_cannot_call_us_over_tls():
    guard = origins("0.0.0.0", TLS)
    assert passes(guard, "muse.test", "https://muse.test")
    assert not passes(guard, "muse.test", "http://muse.test")


def test_an_origin_is_compared_as_a_browser_spells_it():
    guard = origins(allow_origin=["HTTPS://Jobs.test:443/", "http://localhost:3000"])
    assert guard.allowed == {"https://jobs.test", "http://localhost:3000"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"allow_origin": ["*"]}, "a scheme and a host"),
        ({"allow_origin": ["jobs.test"]}, "a scheme and a host"),
        ({"allow_origin": ["https://jobs.test/search"]}, "a scheme and a host"),
        ({"allow_host": ["https://jobs.test"]}, "takes a name"),
        ({"allow_host": ["jobs.test"], "http_port": None}, "need --http-port"),
    ],
)
def test_a_wrong_option_is_named(options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        origins(**options)
