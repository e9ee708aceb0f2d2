"""The commands of the `server` extra."""

from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from muse_jobs.options import (
    ModelFolder,
    RankerOption,
    RuntimeName,
    RuntimeOption,
    SearchMethod,
    SearchOption,
    ServingDate,
    TierOption,
)

LOOPBACK = "127.0.0.1"

ShardsFolder = Annotated[Path, Argument(metavar="SHARDS", help="A folder written by `muse shard`.")]
Host = Annotated[str, Option(help="The address to listen on. Calls are not encrypted or checked.")]
Port = Annotated[int, Option(min=0, max=65_535, help="0 takes a free port.")]
TritonUrl = Annotated[
    str | None, Option(help="host:port of a Triton that has loaded MODEL/model_repository.")
]


def serve(
    model: ModelFolder,
    shards: ShardsFolder,
    port: Port = 50051,
    host: Host = LOOPBACK,
    runtime: RuntimeOption = RuntimeName.EMBEDDED,
    triton_url: TritonUrl = None,
    shard_servers: Annotated[
        int | None, Option(min=1, help="Default: one a region, up to the number of cores.")
    ] = None,
    tier: TierOption = None,
    ranker: RankerOption = None,
    search: SearchOption = SearchMethod.AUTO,
    at: ServingDate = None,
) -> None:
    """Run a whole cluster on this machine, until Ctrl-C or SIGTERM."""
    from muse_jobs.model.folder import Model
    from muse_jobs.processes import READY
    from muse_jobs.ranking.rankers import ranker_name
    from muse_server.cluster import local_cluster

    opened = Model.open(model)
    shared = [f"--triton-url={triton_url}"] if triton_url else []
    own = [f"--host={host}", f"--port={port}", f"--ranker={ranker_name(opened, tier, ranker)}"]
    if at:
        own.append(f"--at={at.date()}")
    with (
        suppress(KeyboardInterrupt),
        local_cluster(
            opened,
            shards,
            servers=shard_servers,
            start_triton=runtime is RuntimeName.TRITON and not triton_url,
            shard_options=[*shared, f"--search={search}"],
            gateway_options=[*shared, *own],
        ) as cluster,
    ):
        echo(f"{READY}{cluster.address}")
        cluster.watch()


def gateway(
    model: ModelFolder,
    shard_server: Annotated[list[str], Option(help="host:port. Repeat it for each server.")],
    port: Port = 50051,
    host: Host = LOOPBACK,
    triton_url: TritonUrl = None,
    tier: TierOption = None,
    ranker: RankerOption = None,
    at: ServingDate = None,
) -> None:
    """Run the gateway alone, in front of shard servers."""
    from muse_jobs.model.folder import Model
    from muse_jobs.ranking.rankers import ranker_name
    from muse_server.gateway.main import serve_gateway
    from muse_server.hosting import open_runtime, run_process

    opened = Model.open(model)
    name, day = ranker_name(opened, tier, ranker), at.date() if at else None
    with closing(open_runtime(opened, triton_url)) as runtime:
        run_process(
            serve_gateway(opened, runtime, shard_server, ranker=name, at=day, host=host, port=port)
        )


def shard_server(
    model: ModelFolder,
    shards: ShardsFolder,
    shard: Annotated[
        list[str] | None, Option(help="A shard to hold; repeat it for more. Default: all.")
    ] = None,
    port: Port = 50061,
    host: Host = LOOPBACK,
    triton_url: TritonUrl = None,
    search: SearchOption = SearchMethod.AUTO,
) -> None:
    """Run one shard server alone."""
    from muse_jobs.model.folder import Model
    from muse_jobs.search.snapshot import open_shards
    from muse_server.hosting import open_runtime, run_process
    from muse_server.shard_server import ShardServicer, serve_shards

    opened = Model.open(model)
    held = open_shards(shards, opened, search, shard or ())
    with closing(open_runtime(opened, triton_url)) as runtime:
        run_process(serve_shards(ShardServicer(opened, runtime, held), host, port))


def install_triton(
    if_supported: Annotated[
        bool, Option("--if-supported", help="Do nothing on a system that has no such wheel.")
    ] = False,
) -> None:
    """Install NVIDIA's tritonserver (400 MB), for `--runtime triton` without Docker."""
    from muse_server.triton.installation import Installation, is_supported

    if if_supported and not is_supported():
        return
    installation = Installation.default()
    if not installation.is_complete:
        installation.install()
    echo(f"Triton is installed in {installation.home}")
