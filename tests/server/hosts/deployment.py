"""A cluster as it is run: each process at its own address, with TLS and tokens on every link."""

import contextlib
import os
import signal
import sys
import tempfile
import time
import uuid
from pathlib import Path

from muse_jobs import MuseError, Seeker
from muse_jobs.cli.options import DATABASE_VARIABLE
from muse_jobs.cli.processes import address_when_ready, child, muse_command
from muse_server.options import SHARD_TOKEN_VARIABLE
from muse_server.triton.installation import Installation
from tests.server.harness import eventually
from tests.server.hosts.callers import KEY, KINDS, Steering
from tests.server.postgres import PASSWORD, Postgres
from tests.support import TODAY

GATEWAYS, SHARD_SERVERS = ("gateway-1", "gateway-2"), ("shard-1", "shard-2")
_TOKEN = "0123456789abcdef"
_PORT = 50051


class Site(contextlib.ExitStack):
    def __init__(self, network, model, shards, folder):
        super().__init__()
        self.network, self._model, self._shards, self._folder = network, model, shards, folder

    def start(self):
        network = self.network
        for shared, names in (("gateways", GATEWAYS), ("shards", SHARD_SERVERS)):
            for name in names:
                network.add(name, shared)
            network.point(shared, *names)
        tokens = f'[all]\ntoken = "{_TOKEN}"\nscopes = ["read", "write", "seekers", "admin"]'
        (self._folder / "tokens.toml").write_text(tokens)
        triton_log = self._start_triton(network.add("triton"))
        self._start_databases()
        eventually(lambda: "Started GRPCInferenceService" in triton_log.read_text())
        servers = [self._start(name, "shard-server", self._shards) for name in SHARD_SERVERS]
        for process in servers:
            address_when_ready(process, "a shard server")
        options = f"--shard-server=shards:{_PORT}", f"--at={TODAY}", "--latency-target-ms=10000"
        for process in [self._start(name, "gateway", *options) for name in GATEWAYS]:
            address_when_ready(process, "a gateway")
        self._start_callers(network.add("callers"))

    def call(self, gateway, method, **options):
        return self._callers.call(f"{gateway}:{_PORT}", method, options)

    def query(self, statement):
        return self.primary.execute(statement, "muse")

    def replicas(self, gateway):
        """By host, as that gateway sees them."""
        names = {f"{host.ip}:{_PORT}": name for name, host in self.network.hosts.items()}
        shards = self.call(gateway, "status").shards
        return {names[each.address]: each for shard in shards for each in shard.replicas}

    def serving(self, gateway):
        return {name for name, each in self.replicas(gateway).items() if each.state == each.SERVING}

    @contextlib.contextmanager
    def under_load(self):
        """Yields the list that the failed calls end up in. Afterwards, all must be well again."""
        failures = []
        self._callers.start()
        try:
            self.go_on()
            yield failures
            healed = time.monotonic()
            eventually(self._is_whole)
            print(f"whole again after {time.monotonic() - healed:.1f} s")
        finally:
            failed, slowest = self._callers.stop()
            print(f"{len(failed)} calls failed, and the slowest took {slowest:.1f} s")
            failures += failed
        self._assert_no_acknowledged_write_is_lost()

    def go_on(self, seconds=0, kinds=KINDS):
        """Waits that long, and then until each kind of call has succeeded several times more."""
        time.sleep(seconds)
        before = self._callers.succeeded()
        eventually(
            lambda: all(self._callers.succeeded()[each] > before[each] + 4 for each in kinds)
        )

    def _is_whole(self):
        with contextlib.suppress(MuseError):
            for gateway in GATEWAYS:
                self.call(gateway, "recommend", seeker_id="regular", require_complete=True)
            return all(self.serving(each) == set(SHARD_SERVERS) for each in GATEWAYS)

    def _assert_no_acknowledged_write_is_lost(self):
        ads, deleted, seekers = self._callers.acknowledged()
        stored = {ad_id for (ad_id,) in self.query("SELECT ad_id FROM ads WHERE deleted IS NULL")}
        assert ads <= stored and not deleted & stored
        assert seekers <= {seeker_id for (seeker_id,) in self.query("SELECT seeker_id FROM events")}
        ((head,),) = self.query("SELECT position FROM head")
        for gateway in GATEWAYS * 2:
            replicas = lambda gateway=gateway: self.replicas(gateway).values()  # noqa: E731
            eventually(lambda replicas=replicas: {each.position for each in replicas()} == {head})
            options = {"seeker": Seeker(), "page_size": 1_000, "keep_copies": True}
            offered = {each.ad_id for each in self.call(gateway, "recommend", **options).matches}
            assert ads <= offered and not deleted & offered

    def _start_databases(self):
        """The standby is synchronous, as it must be if a failover is to lose nothing."""
        self.primary = self.enter_context(Postgres(host=self.network.add("primary")))
        self.primary.execute("CREATE DATABASE muse")
        self.standby = self.enter_context(Postgres(self.primary, self.network.add("standby")))
        self.primary.set("synchronous_standby_names", "*")
        states = "SELECT sync_state FROM pg_stat_replication"
        eventually(lambda: self.query(states) == [("sync",)])
        hosts = f"primary:{self.primary.port},standby:{self.standby.port}"
        trust = f"sslmode=verify-full&sslrootcert={self.network.hosts['primary'].tls.ca}"
        self._database = f"postgresql://muse:{PASSWORD}@{hosts}/muse?{trust}"

    def _start_triton(self, host):
        installation, prefix = Installation(), f"muse-triton-{uuid.uuid4().hex}-"
        command = [
            *installation.command,
            f"--model-repository={self.enter_context(tempfile.TemporaryDirectory())}",
            "--model-control-mode=explicit",
            "--disable-auto-complete-config",
            f"--grpc-port={_PORT}",
            *(f"--{listener}-address={host.ip}" for listener in ("grpc", "http", "metrics")),
            *(f"--allow-{each}=false" for each in ("http", "metrics", "gpu-metrics")),
            "--grpc-use-ssl-mutual=true",
            f"--grpc-server-cert={host.tls.certificate}",
            f"--grpc-server-key={host.tls.key}",
            f"--grpc-root-cert={host.tls.ca}",
            "--backend-config=python,shm-default-byte-size=8388608",
            f"--backend-config=python,shm-region-prefix-name={prefix}",
        ]
        self.callback(lambda: [path.unlink() for path in Path("/dev/shm").glob(f"{prefix}*")])
        process = self._run(host, command, installation.environment)
        self.callback(os.killpg, process.pid, signal.SIGKILL)  # With its backends.
        return self._folder / "triton.log"

    def _start(self, name, role, *arguments):
        host = self.network.hosts[name]
        command = muse_command(
            *(role, self._model.folder, *arguments, f"--host={host.ip}", f"--port={_PORT}"),
            *(f"--tls-cert={host.tls.certificate}", f"--tls-key={host.tls.key}"),
            *(f"--tls-ca={host.tls.ca}", f"--tokens={self._folder / 'tokens.toml'}"),
            *(f"--triton-url=grpcs://triton:{_PORT}", "--no-shared-memory", "--log-level=warning"),
        )
        environment = {
            DATABASE_VARIABLE: self._database,
            SHARD_TOKEN_VARIABLE: _TOKEN,
            "MUSE_CACHE": str(self._folder / name),
        }
        process = self._run(host, command, environment)
        self.callback(process.kill)
        return process

    def _start_callers(self, host):
        socket = self.enter_context(tempfile.TemporaryDirectory()) + "/socket"
        program = Path(__file__).with_name("callers.py")
        resolver = {"GRPC_DNS_RESOLVER": "native"}  # Its own reads one address from a hosts file.
        assert self._run(host, [sys.executable, "-P", program, socket], resolver).stdout.readline()
        (steering := Steering(socket, KEY)).connect()
        targets = [f"{name}:{_PORT}" for name in ("gateways", *GATEWAYS)]
        self._callers = steering.Callers(targets, host.tls, _TOKEN)

    def _run(self, host, command, environment):
        log = self.enter_context((self._folder / f"{host.name}.log").open("w")).fileno()
        return self.enter_context(
            child([*host.entering, *command], environment=environment, stderr=log)
        )
