"""A whole cluster on one machine: Triton if asked for, the shard servers, and a gateway."""

import logging
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from muse_jobs.cli.option_groups import flags_of
from muse_jobs.cli.options import DATABASE_VARIABLE
from muse_jobs.cli.processes import address_when_ready, child, muse_command, usable_cores
from muse_jobs.errors import MuseError
from muse_jobs.index.partitioning import ANYWHERE_SHARD
from muse_jobs.index.snapshot import ShardList, list_shards, verify_snapshots
from muse_jobs.model.folder import Model
from muse_server.catalogue.database import Database
from muse_server.catalogue.location import default_location, open_for
from muse_server.cluster.heartbeat import HEARTBEAT_VARIABLE, has_beaten
from muse_server.cluster.releases import Release
from muse_server.cluster.rollout_store import RolloutStore
from muse_server.cluster.shard_files import sync_once
from muse_server.cluster.supervisor import Process, Supervised
from muse_server.options import (
    SHARD_TOKEN_VARIABLE,
    TLS_SCHEME,
    GatewayOptions,
    NetworkOptions,
    SearchOptions,
    Security,
    Telemetry,
    Triton,
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    model: Model
    shards: Path
    database: str | None
    activate: bool
    port: int
    servers: int | None
    replicas: int
    gateways: int
    start_triton: bool
    network: NetworkOptions
    security: Security
    telemetry: Telemetry
    triton: Triton
    gateway_options: GatewayOptions
    search_options: SearchOptions


class LocalCluster(ExitStack):
    """On leaving, the gateway drains and stops first, and Triton last."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan, self._triton, self._token = plan, plan.triton, secrets.token_hex()
        self.children: list[Supervised] = []

    def start(self) -> str:
        """Returns the gateway's address."""
        plan = self._plan
        listing = list_shards(plan.shards, plan.model)
        # One server must not activate a release of which another's share is damaged.
        verify_snapshots(plan.shards, listing)
        self._location = plan.database or default_location(plan.shards, listing)
        # Entered first, so that it is closed last, when no child can write any more.
        database = self.enter_context(closing(open_for(self._location, plan.shards, listing)))
        self._activates = self._prepare_catalogue(database, listing)
        scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="muse-serve-")))
        self._scratch = scratch
        gateway_options = plan.gateway_options
        if (
            gateway_options.experiment
        ):  # A gateway that restarts must split seekers as the others do.
            kept = shutil.copyfile(gateway_options.experiment, scratch / "experiment.toml")
            gateway_options = replace(gateway_options, experiment=kept)
        if plan.start_triton:
            self._start_triton(scratch / "triton")
        shares = plan.servers or min(usable_cores(), len(listing.shards.keys() - {ANYWHERE_SHARD}))
        shares = max(1, min(shares, len(listing.shards)))
        shared = (
            plan.shards.resolve(),
            *flags_of(plan.search_options, self._inner_security(scratch)),
        )
        servers = [
            self._spawn(
                "shard-server", number + 1, 0, *shared, f"--share={number % shares + 1}/{shares}"
            )
            for number in range(shares * plan.replicas)
        ]
        links = [f"--shard-server={address_of()}" for address_of in servers]
        started = {"started_with": listing.release_id}
        RolloutStore(database).change(lambda now: now.model_copy(update=started))
        own = [*links, *flags_of(plan.network, plan.security, gateway_options)]
        if plan.gateways > 1:
            _require_free(plan.network.host, plan.port)
            own.append("--share-port")
        address = self._spawn("gateway", 0, plan.port, *own)()
        port, first = int(address.rpartition(":")[2]), len(servers) + 1
        others = [self._spawn("gateway", first + n, port, *own) for n in range(plan.gateways - 1)]
        for address_of in others:
            address_of()
        return address

    def _prepare_catalogue(self, database: Database, listing: ShardList) -> bool:
        """Returns whether the release given is to replace the active one."""
        plan, rollout = self._plan, RolloutStore(database).read()
        given, active = Release.of(plan.model, plan.shards, listing), rollout.active
        if active and not plan.activate and rollout.has_moved_on_from(given):
            _log.warning(
                "serving %s, which was rolled out since; --activate would serve %s",
                active.shards,
                given.shards,
            )
            return False
        sync_once(database, plan.shards, listing)
        if active and active.id != given.id:
            _log.warning("replacing release %s, of %s", active.id, active.shards)
        return True

    def _inner_security(self, scratch: Path) -> Security:
        """Shard servers stay on loopback, and ask of the gateway what it asks of its callers."""
        outer, inner = self._plan.security, Security()
        if outer.tls_ca:
            inner = Security(outer.tls_cert, outer.tls_key, outer.tls_ca, outer.tls_ca)
        if outer.tokens:
            inner = replace(inner, tokens=scratch / "tokens.toml")
            grant = f'[gateway]\ntoken = "{self._token}"\nscopes = ["read"]\n'
            (scratch / "tokens.toml").write_text(grant)
        return inner

    def _spawn(self, role: str, number: int, port: int, *arguments: object) -> Callable[[], str]:
        """Returns what waits for its address, so that several can start at once."""
        plan = self._plan
        metrics = plan.telemetry.metrics_port
        telemetry = replace(plan.telemetry, metrics_port=metrics and metrics + number)
        command = muse_command(
            role, plan.model.folder, *arguments, *flags_of(self._triton, telemetry)
        )
        # Other users can read a command line, but not an environment.
        secret = {DATABASE_VARIABLE: self._location, SHARD_TOKEN_VARIABLE: self._token}
        name = f"{role} {number}" if number else role
        heartbeat = self._scratch / f"{number}.heartbeat"
        environment = secret | {HEARTBEAT_VARIABLE: str(heartbeat)}
        start = partial(child, environment=environment, extra_grace=plan.network.drain_seconds)
        # A child that restarts follows the catalogue.
        activates = self._activates and role == "shard-server"
        first = [*command, f"--port={port}", *["--activate"] * activates]
        server = self._adopt(name, start(first), partial(has_beaten, heartbeat))

        def address_of() -> str:
            address = address_when_ready(server.process, name)
            again = [*command, f"--port={address.rpartition(':')[2]}"]
            server.restart = lambda: start(again, stdout=subprocess.DEVNULL)
            return address

        return address_of

    def _start_triton(self, repository: Path) -> None:
        from muse_server.triton.process import answers, local_triton
        from muse_server.triton.repository import link_networks

        security = self._plan.security
        tls = security.outgoing_tls if security.tls_ca else None
        repository.mkdir()
        link_networks(self._plan.model, repository)

        @contextmanager
        def running(port: int) -> Iterator[Process]:
            with local_triton(repository, port=port, tls=tls, wait=not port) as (process, url):
                url = TLS_SCHEME + url if tls else url
                self._triton = replace(self._triton, triton_url=url, triton_repository=repository)
                yield process

        def responds() -> bool:
            return answers(str(self._triton.triton_url).removeprefix(TLS_SCHEME), tls)

        triton = self._adopt("Triton", running(0), responds)
        triton.restart = lambda: running(int(str(self._triton.triton_url).rpartition(":")[2]))

    def _adopt(
        self, name: str, first: AbstractContextManager[Process], responds: Callable[[], bool]
    ) -> Supervised:
        self.children.append(self.enter_context(Supervised(name, first, responds)))
        return self.children[-1]


def _require_free(host: str, port: int) -> None:
    """Gateways that share their port would join another cluster's without a word."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise MuseError(f"cannot listen on {host}:{port}; is the port in use?") from error
