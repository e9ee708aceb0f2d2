"""Running one gateway or shard server: by its own command, or as a child of `muse serve`."""

import os
import sys
from contextlib import closing

from pydantic import TypeAdapter

from muse_jobs.cli.exits import run_to_exit
from muse_jobs.client.connection import bearer, channel_credentials
from muse_jobs.model.folder import Model
from muse_server.api.server import Host
from muse_server.cluster.runtimes import Runtimes
from muse_server.options import SETTINGS_VARIABLE, SHARD_TOKEN_VARIABLE, ServerSettings


def run_gateway(settings: ServerSettings) -> None:
    from muse_server.api.gateway_server import serve_gateway
    from muse_server.cluster.discovery import Topology
    from muse_server.cluster.replica import Access
    from muse_server.cluster.replica_pool import ReplicaPool
    from muse_server.gateway.async_catalogue import AsyncCatalogue

    security, runtimes = settings.security, Runtimes(settings.triton, settings.security)
    host, model = Host("gateway", settings, runtimes), Model.open(settings.model)
    credentials = channel_credentials(security.outgoing_tls) if security.tls_ca else None
    access = Access(credentials, bearer(os.environ.get(SHARD_TOKEN_VARIABLE)))
    pool = ReplicaPool(Topology(settings.shard_servers, settings.topology), access)
    with closing(AsyncCatalogue(settings.database)) as store:
        host.run(serve_gateway(host, settings.port, model, pool, store, runtimes, settings.gateway))


def run_shard_server(settings: ServerSettings) -> None:
    from muse_server.api.shard import serve_shards
    from muse_server.shard.release_manager import ReleaseManager
    from muse_server.shard.selection import Selection

    runtimes = Runtimes(settings.triton, settings.security)
    host = Host("shard-server", settings, runtimes)
    selection = Selection.parse(settings.held_shards, settings.share)
    manager = ReleaseManager(
        Model.open(settings.model),
        settings.shards,
        selection,
        settings.search,
        runtimes,
        settings.database,
        activate=settings.activate,
    )
    with closing(manager):
        host.run(serve_shards(host, manager, settings.port))


if __name__ == "__main__":
    role = {"gateway": run_gateway, "shard-server": run_shard_server}[sys.argv[1]]
    given = TypeAdapter(ServerSettings).validate_json(os.environ.pop(SETTINGS_VARIABLE))
    run_to_exit(lambda: role(given))
