"""A whole cluster on one machine: Triton if asked for, the shard servers, and a gateway."""

import logging
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from muse_jobs.cli.processes import address_when_ready, child, usable_cores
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
    SETTINGS_VARIABLE,
    SHARD_TOKEN_VARIABLE,
    TLS_SCHEME,
    NetworkOptions,
    Security,
    ServerSettings,
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClusterSize:
    shard_servers: int | None
    replicas: int
    gateways: int
    has_triton: bool


class LocalCluster(ExitStack):
    """On leaving, the gateway drains and stops first, and Triton last."""

    def __init__(self, model: Model, settings: ServerSettings, size: ClusterSize) -> None:
        super().__init__()
        self._model, self._settings, self._size = model, settings, size
        self._triton, self._token = settings.triton, secrets.token_hex()
        self.children: list[Supervised] = []

    def start(self) -> str:
        """Returns the gateway's address."""
        given, shards = self._settings, self._settings.shards
        listing = list_shards(shards, self._model)
        # One server must not activate a release of which another's share is damaged.
        verify_snapshots(shards, listing)
        location = given.database or default_location(shards, listing)
        # Entered first, so that it is closed last, when no child can write any more.
        database = self.enter_context(closing(open_for(location, shards, listing)))
        activate = self._prepare_catalogue(database, listing)
        self._scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="muse-serve-")))
        if self._size.has_triton:
            self._start_triton(self._scratch / "triton")
        # A link may be turned to another release before a child restarts.
        folders = replace(given, model=self._model.folder, shards=shards.resolve())
        shared = replace(folders, database=location, triton=self._triton, activate=activate)
        servers = self._start_shard_servers(shared, listing)
        started = {"started_with": listing.release_id}
        RolloutStore(database).change(lambda now: now.model_copy(update=started))
        return self._start_gateways(replace(shared, shard_servers=servers))

    def _prepare_catalogue(self, database: Database, listing: ShardList) -> bool:
        """Returns whether the release given is to replace the active one."""
        shards, rollout = self._settings.shards, RolloutStore(database).read()
        given, active = Release.of(self._model, shards, listing), rollout.active
        if active and not self._settings.activate and rollout.has_moved_on_from(given):
            message = "serving %s, which was rolled out since; --activate would serve %s"
            _log.warning(message, active.shards, given.shards)
            return False
        sync_once(database, shards, listing)
        if active and active.id != given.id:
            _log.warning("replacing release %s, of %s", active.id, active.shards)
        return True

    def _start_shard_servers(self, shared: ServerSettings, listing: ShardList) -> tuple[str, ...]:
        regions = len(listing.shards.keys() - {ANYWHERE_SHARD})
        shares = self._size.shard_servers or min(usable_cores(), regions)
        shares = max(1, min(shares, len(listing.shards)))
        inner = replace(shared, port=0, network=NetworkOptions(), security=self._inner_security())
        starting = [
            self._spawn("shard-server", n + 1, replace(inner, share=f"{n % shares + 1}/{shares}"))
            for n in range(shares * self._size.replicas)
        ]
        return tuple(address_of() for address_of in starting)

    def _start_gateways(self, settings: ServerSettings) -> str:
        # A gateway that restarts must split seekers as the others do.
        if experiment := settings.gateway.experiment:
            kept = shutil.copyfile(experiment, self._scratch / "experiment.toml")
            settings = replace(settings, gateway=replace(settings.gateway, experiment=kept))
        if self._size.gateways > 1:
            _require_free(settings.network.host, settings.port)
            settings = replace(settings, share_port=True)
        address = self._spawn("gateway", 0, settings)()
        settings, first = replace(settings, port=_port_of(address)), len(settings.shard_servers) + 1
        numbers = range(first, first + self._size.gateways - 1)
        for address_of in [self._spawn("gateway", number, settings) for number in numbers]:
            address_of()
        return address

    def _inner_security(self) -> Security:
        """Shard servers stay on loopback, and ask of the gateway what it asks of its callers."""
        outer, inner = self._settings.security, Security()
        if outer.tls_ca:
            inner = Security(outer.tls_cert, outer.tls_key, outer.tls_ca, outer.tls_ca)
        if outer.tokens:
            tokens = self._scratch / "tokens.toml"
            tokens.write_text(f'[gateway]\ntoken = "{self._token}"\nscopes = ["read"]\n')
            inner = replace(inner, tokens=tokens)
        return inner

    def _spawn(self, role: str, number: int, settings: ServerSettings) -> Callable[[], str]:
        """Returns what waits for its address, so that several can start at once."""
        if first_port := settings.telemetry.metrics_port:
            telemetry = replace(settings.telemetry, metrics_port=first_port + number)
            settings = replace(settings, telemetry=telemetry)
        name = f"{role} {number}" if number else role
        heartbeat = self._scratch / f"{number}.heartbeat"

        def start(own: ServerSettings, stdout: int) -> AbstractContextManager[Process]:
            environment = {
                SETTINGS_VARIABLE: TypeAdapter(ServerSettings).dump_json(own).decode(),
                SHARD_TOKEN_VARIABLE: self._token,
                HEARTBEAT_VARIABLE: str(heartbeat),
            }
            command = [sys.executable, "-P", "-m", "muse_server.cli.roles", role]
            grace = own.network.drain_seconds
            return child(command, environment=environment, stdout=stdout, extra_grace=grace)

        server = self._adopt(name, start(settings, subprocess.PIPE), partial(has_beaten, heartbeat))

        def address_of() -> str:
            address = address_when_ready(server.process, name)
            # A child that restarts follows the catalogue.
            again = replace(settings, port=_port_of(address), activate=False)
            server.restart = partial(start, again, subprocess.DEVNULL)
            return address

        return address_of

    def _start_triton(self, repository: Path) -> None:
        from muse_server.triton.process import answers, local_triton
        from muse_server.triton.repository import link_networks

        security = self._settings.security
        tls = security.outgoing_tls if security.tls_ca else None
        repository.mkdir()
        link_networks(self._model, repository)

        @contextmanager
        def running(port: int) -> Iterator[Process]:
            with local_triton(repository, port=port, tls=tls, wait=not port) as (process, url):
                url = TLS_SCHEME + url if tls else url
                self._triton = replace(self._triton, triton_url=url, triton_repository=repository)
                yield process

        def responds() -> bool:
            return answers(str(self._triton.triton_url).removeprefix(TLS_SCHEME), tls)

        triton = self._adopt("Triton", running(0), responds)
        triton.restart = lambda: running(_port_of(str(self._triton.triton_url)))

    def _adopt(
        self, name: str, first: AbstractContextManager[Process], responds: Callable[[], bool]
    ) -> Supervised:
        self.children.append(self.enter_context(Supervised(name, first, responds)))
        return self.children[-1]


def _port_of(address: str) -> int:
    return int(address.rpartition(":")[2])


def _require_free(host: str, port: int) -> None:
    """Gateways that share their port would join another cluster's without a word."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise MuseError(f"cannot listen on {host}:{port}; is the port in use?") from error
