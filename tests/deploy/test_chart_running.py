"""The rendered chart's containers as processes, with TLS, tokens, PostgreSQL and Triton."""

import json
import subprocess
from collections import defaultdict

import pytest
import trustme

from muse_jobs import Client, Seeker, Tls, UnauthenticatedError, UnavailableError
from muse_jobs.environment import disable_telemetry
from muse_server.triton.installation import Installation
from tests.deploy.containers import Node, Pod, mounted, write_and_get_recommended
from tests.deploy.tools import empty_database, pods_of, render, run, selected
from tests.http.callers import HttpClient
from tests.server.harness import serving_replicas
from tests.support import listening_hosts

TOKEN = "a-token-for-this-test"
VALUES = {
    "drainSeconds": 0,
    "secrets": {"clientCa": "callers"},
    "gateway": {"http": {"enabled": True, "origins": ["https://jobs.example.org"]}},
    "groups": [
        {"name": "one", "regions": ["region-01"], "triton": {"enabled": True, "queuedCalls": 1}},
        {"name": "rest", "regions": ["region-02", "_anywhere"]},
    ],
}


@pytest.fixture(scope="module")
def database_url():
    with empty_database() as url:
        yield url


@pytest.fixture(scope="module")
def secrets(tmp_path_factory, database_url):
    """A folder for each Secret, with the keys that values.yaml asks for, and one for a caller."""
    ours, theirs = trustme.CA(), trustme.CA()
    server, caller = ours.issue_cert("localhost"), theirs.issue_cert("caller")
    grant = f'[test]\ntoken = "{TOKEN}"\nscopes = ["read", "write", "admin"]\n'
    root = tmp_path_factory.mktemp("secrets")
    for name, content in {
        "muse-database/url": database_url.encode(),
        "muse-tls/ca.crt": ours.cert_pem.bytes(),
        "muse-tls/tls.crt": server.cert_chain_pems[0].bytes(),
        "muse-tls/tls.key": server.private_key_pem.bytes(),
        "muse-tokens/tokens.toml": grant.encode(),
        "callers/ca.crt": theirs.cert_pem.bytes(),
        "caller/tls.crt": caller.cert_chain_pems[0].bytes(),
        "caller/tls.key": caller.private_key_pem.bytes(),
    }.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(content)
    return root


@pytest.fixture(scope="module")
def installed(secrets, release, tmp_path_factory):
    """One pod of each Deployment, once its probes pass. Yields the node and Services' addresses."""
    objects = render(VALUES)
    templates, pods, addresses = pods_of(objects), defaultdict(Pod), {}

    def folder_of(volume):
        if "secret" in volume:
            return secrets / volume["secret"]["secretName"]
        return tmp_path_factory.mktemp("empty") if "emptyDir" in volume else release.parent

    with Node() as node:
        for name in ("muse-gateway", "muse-shards"):
            service = objects["Service", name]["spec"]
            behind = sorted(selected(service["selector"], templates))
            # Behind a headless Service, callers reach the pods' own ports.
            assert service["clusterIP"] == "None"
            node.names[name] = [pods[each] for each in behind]
            for port in service["ports"]:
                key = name if port["name"] == "grpc" else f"{port['name']}://{name}"
                addresses[key] = f"localhost:{pods[behind[0]].ports[port['port']]}"
        for name, template in templates.items():
            volumes = {each["name"]: folder_of(each) for each in template["spec"]["volumes"]}
            _start(node, pods[name], template["spec"], volumes, secrets)
        for name, template in templates.items():
            _wait_for_probes(pods[name], *template["spec"]["containers"])
        yield node, addresses


def _start(node, pod, spec, volumes, secrets):
    def mounts(container):
        return {each["mountPath"]: volumes[each["name"]] for each in container["volumeMounts"]}

    for sidecar in spec.get("initContainers", ()):
        program, *flags = pod.on_loopback(mounted(sidecar["args"], mounts(sidecar)))
        assert program == "tritonserver"
        disable_telemetry()
        triton = Installation()
        node.start(pod, [*triton.command, *flags], triton.environment, stdout=subprocess.DEVNULL)
        _wait_for_probes(pod, sidecar)
    (container,) = spec["containers"]
    keys = {each["name"]: each["valueFrom"]["secretKeyRef"] for each in container["env"]}
    environment = {
        name: (secrets / key["name"] / key["key"]).read_text() for name, key in keys.items()
    }
    node.start_muse(pod, container["args"], mounts(container), environment)


def _wait_for_probes(pod, container):
    ports = {each["name"]: each["containerPort"] for each in container.get("ports", ())}

    def passes(probe):
        if "exec" in probe:
            return run(*pod.on_loopback(probe["exec"]["command"])).returncode == 0
        return pod.status_of(ports[probe["httpGet"]["port"]], probe["httpGet"]["path"]) == 200

    pod.wait_until(lambda: passes(container["startupProbe"]))
    assert all(passes(probe) for name, probe in container.items() if name.endswith("Probe"))


def as_caller(secrets):
    return Tls(secrets / "muse-tls/ca.crt", secrets / "caller/tls.crt", secrets / "caller/tls.key")


def test_its_command_lines_recommend(installed, secrets, ads):
    node, addresses = installed
    tls = as_caller(secrets)
    with Client(addresses["muse-gateway"], timeout=60, tls=tls, token=TOKEN) as client:
        write_and_get_recommended(client, ads)
        holders = serving_replicas(client)
    assert holders["region-02"] == holders["_anywhere"] != holders["region-01"]
    assert listening_hosts(node.processes) == {"127.0.0.1"}
    with_triton, _ = node.names["muse-shards"]
    networks = json.loads(with_triton.text_at(8000, "/v2/models/stats"))["model_stats"]
    assert any(network["inference_count"] for network in networks)
    scaler = render(VALUES)["HorizontalPodAutoscaler", "muse-shards-one"]
    queue = scaler["spec"]["metrics"][-1]["pods"]["metric"]["name"]
    assert f"\n{queue}{{" in with_triton.text_at(8002, "/metrics")


@pytest.mark.parametrize(("scheme", "kind"), [("", Client), ("https://", HttpClient)])
def test_a_caller_needs_a_token_and_a_certificate(installed, secrets, scheme, kind):
    address = scheme + installed[1][f"{scheme}muse-gateway"]
    no_certificate = Tls(secrets / "muse-tls/ca.crt")
    with kind(address, tls=as_caller(secrets), token=TOKEN, timeout=60) as client:
        assert client.status().release_id
    with kind(address, tls=as_caller(secrets)) as client, pytest.raises(UnauthenticatedError):
        client.recommend(Seeker())
    with (
        kind(address, tls=no_certificate, token=TOKEN) as client,
        pytest.raises(UnavailableError),
    ):
        client.recommend(Seeker())


def test_a_callers_certificate_does_not_open_a_shard_server(installed, secrets):
    """Had it connected, the answer would be that a shard server has no such method."""
    with (
        Client(installed[1]["muse-shards"], tls=as_caller(secrets)) as client,
        pytest.raises(UnavailableError),
    ):
        client.recommend(Seeker())
