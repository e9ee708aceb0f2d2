"""A whole cluster on one machine: Triton if asked for, any shard servers, and the gateways.

With no shard servers, each gateway maps every shard and searches them itself.
"""

import logging
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from muse_jobs.cli.processes import address_when_ready, child, usable_cores
from muse_jobs.errors import MuseError
from muse_jobs.index.partitioning import ANYWHERE_SHARD
from muse_jobs.index.snapshot import ShardList, list_shards, verify_snapshots
from muse_jobs.io import manifest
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
    HttpOptions,
    NetworkOptions,
    Security,
    ServerSettings,
    Siblings,
)
from muse_server.telemetry.metrics import SHARED_FOLDER_VARIABLE

_MOST_GATEWAYS = 8
"""By default. Each has its own memory and its own connections to the database."""
_STOP_SECONDS = 15.0
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClusterSize:
    shard_servers: int | None
    replicas: int | None
    gateways: int | None
    has_triton: bool

    @property
    def is_split(self) -> bool:
        return bool(self.shard_servers or self.replicas)


class LocalCluster(ExitStack):
    """On leaving, the gateway drains and stops first, and Triton last."""

    def __init__(self, model: Model, settings: ServerSettings, size: ClusterSize) -> None:
        super().__init__()
        self._model, self._settings, self._size = model, settings, size
        self._triton, self._token = settings.triton, secrets.token_hex()
        self.children: list[Supervised] = []
        self.http_port: int | None = None

    def start(self) -> str:
        """Returns the gateway's address."""
        given, shards = self._settings, self._settings.shards
        if given.http.http_port is not None:
            self.http_port = self.enter_context(_reserved(given.network.host, given.http.http_port))
        listing = list_shards(shards, self._model)
        # One server must not activate a release of which another's share is damaged.
        verify_snapshots(shards, listing)
        location = given.database or default_location(shards, listing)
        # Entered first, so that it is closed last, when no child can write any more.
        database = self.enter_context(closing(open_for(location, shards, listing)))
        activate = self._prepare_catalogue(database, listing)
        self._scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="muse-serve-")))
        shares, replicas = self._shares(listing), self._size.replicas or 1
        gateways = self._size.gateways or (1 if shares else min(usable_cores(), _MOST_GATEWAYS))
        if self._size.has_triton:
            self._start_triton(metrics_ports=shares * replicas + gateways if shares else 1)
        if self._triton.triton_url and activate:
            from muse_server.triton.loading import Upload

            # Here, so that a refusal is told once, and not by every child.
            Upload(self._model).send(*self._triton.address(given.security))
        # A link may be turned to another release before a child restarts.
        folders = replace(given, model=self._model.folder, shards=shards.resolve())
        shared = replace(folders, database=location, triton=self._triton, activate=activate)
        shared = replace(shared, checked_folders=tuple(manifest.checked))
        if shares:
            servers = self._start_shard_servers(shared, shares, replicas)
            shared = replace(shared, shard_servers=servers)
        else:
            shared = replace(shared, siblings=Siblings(self._scratch, 0, gateways))
        address = self._start_gateways(shared, gateways)
        started = {"started_with": listing.release_id}
        RolloutStore(database).change(lambda now: now.model_copy(update=started))
        return address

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

    def _shares(self, listing: ShardList) -> int:
        """How many shard servers hold the shards between them: none, unless they were asked for."""
        if not self._size.is_split:
            return 0
        regions = len(listing.shards.keys() - {ANYWHERE_SHARD})
        shares = self._size.shard_servers or min(usable_cores(), regions)
        return max(1, min(shares, len(listing.shards)))

    def _start_shard_servers(
        self, shared: ServerSettings, shares: int, replicas: int
    ) -> tuple[str, ...]:
        inner = replace(shared, port=0, network=NetworkOptions(), http=HttpOptions())
        inner = replace(inner, security=self._inner_security())
        starting = [
            self._spawn("shard-server", n + 1, replace(inner, share=f"{n % shares + 1}/{shares}"))
            for n in range(shares * replicas)
        ]
        return tuple(address_of() for address_of in starting)

    def _start_gateways(self, settings: ServerSettings, count: int) -> str:
        # A gateway that restarts must split seekers as the others do.
        if experiment := settings.gateway.experiment:
            kept = shutil.copyfile(experiment, self._scratch / "experiment.toml")
            settings = replace(settings, gateway=replace(settings.gateway, experiment=kept))
        settings = replace(settings, http=replace(settings.http, http_port=self.http_port))
        if count > 1:
            port = self.enter_context(_reserved(settings.network.host, settings.port))
            settings = replace(settings, port=port, share_port=True)
        first, starting = len(settings.shard_servers) + 1, []
        for number in (0, *range(first, first + count - 1)):
            siblings = settings.siblings and replace(settings.siblings, number=number)
            starting.append(self._spawn("gateway", number, replace(settings, siblings=siblings)))
        self.callback(_stop_together, self.children[-count:], settings.network.drain_seconds)
        address, *_ = (address_of() for address_of in starting)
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
        shared_metrics = {}
        if first_port := settings.telemetry.metrics_port:
            port: int | None = first_port + number
            if settings.siblings and settings.siblings.count > 1:
                # A call reaches any of them, so the first one serves the sum of their metrics.
                (folder := self._scratch / "metrics").mkdir(exist_ok=True)
                shared_metrics, port = (
                    {SHARED_FOLDER_VARIABLE: str(folder)},
                    None if number else port,
                )
            telemetry = replace(settings.telemetry, metrics_port=port)
            settings = replace(settings, telemetry=telemetry)
        name = f"{role} {number}" if number else role
        heartbeat = self._scratch / f"{number}.heartbeat"

        def start(own: ServerSettings, stdout: int) -> AbstractContextManager[Process]:
            environment = {
                SETTINGS_VARIABLE: TypeAdapter(ServerSettings).dump_json(own).decode(),
                SHARD_TOKEN_VARIABLE: self._token,
                HEARTBEAT_VARIABLE: str(heartbeat),
                **shared_metrics,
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

    def _start_triton(self, metrics_ports: int) -> None:
        """Whoever can call this Triton can make it load code, so its socket is in our own folder.

        Its metrics are on the port after our `metrics_ports`.
        """
        from muse_server.triton.process import answers, local_triton

        (repository := self._scratch / "models").mkdir()
        flags, telemetry = ["--model-control-mode=explicit"], self._settings.telemetry
        if telemetry.metrics_port:
            flags += [
                "--allow-metrics=true",
                f"--metrics-address={telemetry.metrics_host}",
                f"--metrics-port={telemetry.metrics_port + metrics_ports}",
            ]
        host, port = f"unix:{self._scratch}/triton", 1
        self._triton = replace(self._triton, triton_url=(url := f"{host}:{port}"))

        @contextmanager
        def running(*, wait: bool) -> Iterator[Process]:
            with local_triton(repository, *flags, host=host, port=port, wait=wait) as (process, _):
                yield process

        triton = self._adopt("Triton", running(wait=True), partial(answers, url))
        triton.restart = partial(running, wait=False)

    def _adopt(
        self, name: str, first: AbstractContextManager[Process], responds: Callable[[], bool]
    ) -> Supervised:
        self.children.append(self.enter_context(Supervised(name, first, responds)))
        return self.children[-1]


def _port_of(address: str) -> int:
    return int(address.rpartition(":")[2])


@contextmanager
def _reserved(host: str, port: int) -> Iterator[int]:
    """A port for several gateways, which would join another cluster's without a word."""
    try:
        family, *_ = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.create_server((host, port), family=family) as probe:
            port = probe.getsockname()[1]
        holder = socket.socket(family)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.bind((host, port))  # It does not listen, and so gets no connection.
    except OSError as error:
        raise MuseError(f"cannot listen on {host}:{port}; is the port in use?") from error
    with holder:
        yield port


def _stop_together(gateways: Sequence[Supervised], drain_seconds: float) -> None:
    """One after another, each would hand its callers to the next, and drain in its turn."""
    for each in gateways:
        each.process.terminate()
    deadline = time.monotonic() + drain_seconds + _STOP_SECONDS
    for each in gateways:
        with suppress(subprocess.TimeoutExpired):
            each.process.wait(max(deadline - time.monotonic(), 0))
