"""TLS, tokens, and the refusal to expose a server by mistake."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import grpc
import pytest
import trustme
from google.protobuf import descriptor_pool
from grpc_health.v1 import health_pb2, health_pb2_grpc

from muse_jobs import (
    Client,
    InvalidInputError,
    PermissionDeniedError,
    Seeker,
    Tls,
    UnauthenticatedError,
    UnavailableError,
)
from muse_jobs.cli.processes import serving
from muse_jobs.client.connection import bearer, channel_credentials
from muse_jobs.internal import shard_pb2
from muse_server.api.authentication import require_protection
from muse_server.options import Security
from tests.http.callers import METHODS, HttpClient, outcome_of, path_of
from tests.server.harness import SHAPES, Cluster, Traffic, attempt, eventually
from tests.support import TODAY, family, listeners, refusal, succeed

SCOPES = "read", "write", "seekers", "admin"
TOKENS = {scope: f"{scope}-0123456789abcdef" for scope in SCOPES}
SERVICES = "Recommendation", "Title", "Catalogue", "Admin"
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"


def identity(authority, folder):
    issued = authority.issue_cert("127.0.0.1")
    tls = Tls(folder / "ca.pem", folder / "cert.pem", folder / "key.pem")
    authority.cert_pem.write_to_path(tls.ca)
    issued.cert_chain_pems[0].write_to_path(tls.certificate)
    issued.private_key_pem.write_to_path(tls.key)
    return tls


def write_tokens(path, tokens):
    grants = (f'[{scope}]\ntoken = "{token}"\nscopes = ["{scope}"]\n' for scope, token in tokens)
    path.write_text("".join(grants))
    return path


def flags(tls):
    trust = f"--tls-ca={tls.ca}", f"--tls-client-ca={tls.ca}"
    return f"--tls-cert={tls.certificate}", f"--tls-key={tls.key}", *trust


def methods_of(*services):
    found = map(descriptor_pool.Default().FindServiceByName, services)
    return [f"/{each.full_name}/{method.name}" for each in found for method in each.methods]


def scope_of(method):
    """As the manual words it."""
    if "AdminService" in method:
        return "admin"
    if any(verb in method for verb in ("Upsert", "Delete", "Record")):
        return "write"
    return "seekers" if "Seeker" in method else "read"


def code_of(channel, method, token):
    try:
        channel.unary_unary(method)(b"", metadata=bearer(token), timeout=60)
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    return identity(trustme.CA(), tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def tokens(tmp_path_factory):
    return write_tokens(tmp_path_factory.mktemp("tokens") / "tokens.toml", TOKENS.items())


@pytest.fixture(scope="module")
def roles(model, few_shards, tls, tokens, tmp_path_factory):
    """A gateway and a shard server, each with mutual TLS and tokens."""
    options = *flags(tls), f"--tokens={tokens}"
    with Cluster(model, few_shards, tmp_path_factory.mktemp("db") / "muse.sqlite") as cluster:
        server = cluster.shard_server(*options)
        options += ("--http-port=0",)
        gateway = cluster.gateway([server], *options, MUSE_SHARD_TOKEN=TOKENS["read"])
        assert gateway.url.startswith("https://127.0.0.1:")
        yield gateway, server


@pytest.fixture(params=["grpc", "http"])
def connect(request, roles, tls):
    """Makes a client of the gateway."""
    kind, target = (
        (Client, roles[0].address) if request.param == "grpc" else (HttpClient, roles[0].url)
    )
    return partial(kind, target, tls=tls)


@pytest.mark.slow
def test_a_missing_or_wrong_token_is_refused_on_every_call_but_health(roles, tls):
    gateway, server = roles
    public = methods_of(*(f"muse_jobs.v1.{name}Service" for name in SERVICES))
    inner = methods_of(shard_pb2.DESCRIPTOR.services_by_name["ShardService"].full_name)
    assert len(public) > 20
    with (
        Client(gateway.address, tls=tls, token=TOKENS["read"], timeout=60) as client,
        Traffic.of_seekers(client) as traffic,
    ):
        for role, methods in ((gateway, public), (server, inner)):
            with grpc.secure_channel(role.address, channel_credentials(tls)) as channel:
                for token in (None, "wrong-0123456789abcdef", TOKENS["read"][:-1]):
                    codes = {code_of(channel, method, token) for method in [*methods, REFLECTION]}
                    assert codes == {grpc.StatusCode.UNAUTHENTICATED}
                health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
                assert health.status == health.SERVING
    assert traffic.errors == []


def codes_with(connect, token):
    with connect(token=token) as client:
        found = {path_of(method): outcome_of(client, method) for method in METHODS}
    return {path: each[0] if isinstance(each, tuple) else "OK" for path, each in found.items()}


def test_each_call_needs_its_own_scope(connect):
    codes = {scope: codes_with(connect, token) for scope, token in TOKENS.items()}
    for path in map(path_of, METHODS):
        passed = [each for each in SCOPES if codes[each][path] != grpc.StatusCode.PERMISSION_DENIED]
        assert passed == [scope_of(path)], path
    for token in (None, TOKENS["read"][:-1]):
        assert set(codes_with(connect, token).values()) == {grpc.StatusCode.UNAUTHENTICATED}
    with (
        connect(token=TOKENS["read"]) as client,
        pytest.raises(PermissionDeniedError, match="needs the write scope"),
    ):
        client.delete_ads(["any"])


def test_tokens_rotate_with_no_restart(connect, tokens):
    fresh = "fresh-0123456789abcdef"
    with connect(token=fresh) as new, connect(token=TOKENS["admin"]) as old:
        write_tokens(tokens, (TOKENS | {"admin": fresh}).items())
        eventually(lambda: attempt(new.status))
        with pytest.raises(UnauthenticatedError):
            old.status()
        write_tokens(tokens, TOKENS.items())
        eventually(lambda: attempt(old.status))


def test_each_link_takes_only_certificates_of_its_authority(roles, tls, tmp_path):
    stranger = identity(trustme.CA(), tmp_path)
    links = (Client, roles[0].address), (Client, roles[1].address), (HttpClient, roles[0].url)
    for kind, target in links:
        for wrong in (
            None,
            Tls(tls.ca),
            replace(stranger, ca=tls.ca),
            replace(tls, ca=stranger.ca),
        ):
            client = kind(target, tls=wrong, token=TOKENS["read"])
            with client, pytest.raises(UnavailableError):
                client.recommend(Seeker())


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_serve_secures_every_link_inside_tritons_too(
    model, few_shards, tls, tokens, shape, tmp_path
):
    options = (
        SHAPES[shape],
        *flags(tls),
        f"--tokens={tokens}",
        "--database",
        tmp_path / "muse.sqlite",
    )
    with serving(model.folder, few_shards, *options, "--runtime=triton", "--at", TODAY) as served:
        with Client(served[1], tls=tls, token=TOKENS["read"], timeout=60) as client:
            assert len(client.recommend(Seeker(), require_complete=True).matches) == 10
        operator = "--server", served[1], *flags(tls)[:3]
        shown = succeed("status", *operator, env={"MUSE_TOKEN": TOKENS["admin"]}).stdout
        assert shown.count("serving") == {"whole": 8, "split": 5}[shape]  # With the gateways.
        ports = {listener.port for listener in listeners(family(served[0]))}
        assert len(ports) == {"whole": 1, "split": 3}[shape]
        # Triton has no port, but a socket that no other user can reach.
        (triton,) = (each for each in family(served[0]) if each.name() == "tritonserver")
        (path,) = {Path(each.laddr) for each in triton.net_connections("unix") if each.laddr}
        assert path.parent.stat().st_mode & 0o077 == 0
        for port in ports:
            with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
                code = code_of(channel, "/grpc.health.v1.Health/Check", None)
                assert code is grpc.StatusCode.UNAVAILABLE


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "example.org"])
def test_listening_beyond_loopback_needs_tls_and_a_check_of_callers(host, tls, tokens):
    """The settings alone are checked: nothing listens."""
    encrypted = Security(tls.certificate, tls.key)
    for exposed in (Security(), Security(tokens=tokens), encrypted):
        with pytest.raises(InvalidInputError, match="or say --insecure"):
            require_protection(host, exposed)
    require_protection(host, replace(encrypted, tokens=tokens))
    require_protection(host, replace(encrypted, tls_client_ca=tls.ca))
    require_protection(host, Security(insecure=True))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[a]\ntoken = "short"\nscopes = ["read"]', "a.token: String should have at least 16"),
        (f'[a]\ntoken = "{TOKENS["read"]}"\nscopes = ["root"]', "a.scopes"),
        ("[a", "cannot be read as TOML"),
    ],
)
def test_a_wrong_tokens_file_is_refused_without_showing_a_token(content, cause, tmp_path):
    (path := tmp_path / "tokens.toml").write_text(content)
    with pytest.raises(InvalidInputError, match=cause) as refused:
        require_protection("127.0.0.1", Security(tokens=path))
    assert TOKENS["read"] not in str(refused.value)


def test_a_key_of_another_certificate_stops_a_server_with_one_line(model, tls, tmp_path):
    mismatched = replace(tls, key=identity(trustme.CA(), tmp_path).key)
    line = refusal("gateway", model.folder, "--topology", tmp_path / "none", *flags(mismatched))
    assert "not a PEM certificate and its unencrypted key" in line
