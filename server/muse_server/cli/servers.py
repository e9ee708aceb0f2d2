"""The commands that run servers, and those that install and check Triton."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

from muse_jobs.cli.option_groups import with_option_groups
from muse_jobs.cli.options import (
    CHECK_FAILED,
    BatchOption,
    CallsOption,
    DatabaseOption,
    ModelFolder,
    RuntimeName,
    RuntimeOption,
    ToleranceOption,
)
from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_server.options import (
    TLS_SCHEME,
    GatewayOptions,
    HttpOptions,
    LogLevel,
    NetworkOptions,
    Port,
    SearchOptions,
    Security,
    ServerSettings,
    ShardsFolder,
    Telemetry,
    Triton,
)


@with_option_groups
def serve(
    model: ModelFolder,
    shards: ShardsFolder,
    *,
    port: Port = 50051,
    database: DatabaseOption = None,
    activate: Annotated[
        bool, Option("--activate", help="Serve this release even if another was rolled out since.")
    ] = False,
    runtime: RuntimeOption = RuntimeName.EMBEDDED,
    shard_servers: Annotated[
        int | None, Option(min=1, help="Split the shards among this many processes of their own.")
    ] = None,
    replicas: Annotated[
        int | None,
        Option(min=1, max=100, help="Copies of each shard server. Alone, it starts one a core."),
    ] = None,
    gateways: Annotated[
        int | None,
        Option(
            min=1,
            max=100,
            help="Processes on the one port. Default: one a core up to 8, or 1 with shard servers.",
        ),
    ] = None,
    gateway_options: GatewayOptions,
    http: HttpOptions,
    search_options: SearchOptions,
    triton: Triton,
    network: NetworkOptions,
    security: Security,
    telemetry: Telemetry,
) -> None:
    """Run a whole cluster on this machine. By default its catalogue is SHARDS.sqlite."""
    from muse_jobs.ab_tests.definition import Experiment
    from muse_jobs.cli.processes import PAGE, READY
    from muse_jobs.model.folder import Model
    from muse_jobs.ranking.rankers import ranker_name
    from muse_server.api.authentication import require_protection
    from muse_server.api.http.origins import Origins
    from muse_server.cluster.local import ClusterSize, LocalCluster
    from muse_server.cluster.supervisor import supervise
    from muse_server.telemetry.logs import log_as_json

    require_protection(network.host, security)
    if security.tls_ca and not security.tls_cert:
        raise InvalidInputError("--tls-ca secures the links inside, and needs --tls-cert")
    if gateway_options.experiment:
        Experiment.read(gateway_options.experiment)
    opened, level = Model.open(model), telemetry.log_level or LogLevel.WARNING
    ranker_name(opened, gateway_options.tier, gateway_options.ranker)
    log_as_json("serve", level)
    telemetry = replace(telemetry, log_level=level)
    settings = ServerSettings(
        model, port, database, network, security, telemetry, triton, gateway_options, http
    )
    settings = replace(settings, search=search_options, shards=shards, activate=activate)
    Origins(settings)  # Here, so that a refusal is told once, and not by every child.
    start_triton = runtime is RuntimeName.TRITON and not triton.triton_url
    size = ClusterSize(shard_servers, replicas, gateways, start_triton)
    with suppress(KeyboardInterrupt), LocalCluster(opened, settings, size) as cluster:
        address = cluster.start()
        if cluster.http_port:
            echo(f"{PAGE}{settings.http_url(cluster.http_port)}")
        echo(f"{READY}{address}")
        supervise(cluster.children)


@with_option_groups
def gateway(
    model: ModelFolder,
    *,
    shard_server: Annotated[
        list[str] | None,
        Option(help="host:port; a name stands for all of its addresses. Repeat it for more."),
    ] = None,
    topology: Annotated[
        Path | None, Option(help="A TOML file of `shard_servers`, which may change at any time.")
    ] = None,
    port: Port = 50051,
    share_port: Annotated[
        bool, Option("--share-port", help="Split connections with other gateways given this flag.")
    ] = False,
    database: DatabaseOption = None,
    gateway_options: GatewayOptions,
    http: HttpOptions,
    triton: Triton,
    network: NetworkOptions,
    security: Security,
    telemetry: Telemetry,
) -> None:
    """Run a gateway alone. Its token for the shard servers, if any, is in MUSE_SHARD_TOKEN."""
    from muse_server.api.gateway_server import run_gateway

    settings = ServerSettings(
        model, port, database, network, security, telemetry, triton, gateway_options, http
    )
    servers = tuple(shard_server or ())
    run_gateway(replace(settings, shard_servers=servers, topology=topology, share_port=share_port))


@with_option_groups
def shard_server(
    model: ModelFolder,
    shards: ShardsFolder,
    *,
    shard: Annotated[
        list[str] | None,
        Option(help="A region or a shard to hold; repeat it for more. Default: all."),
    ] = None,
    share: Annotated[
        str, Option(help="Hold one of several even shares of those, as in 2/3.")
    ] = "1/1",
    activate: Annotated[
        bool, Option("--activate", help="Make the whole cluster serve this release from now on.")
    ] = False,
    port: Port = 50061,
    database: DatabaseOption = None,
    search_options: SearchOptions,
    triton: Triton,
    network: NetworkOptions,
    security: Security,
    telemetry: Telemetry,
) -> None:
    """Run a shard server alone. With no catalogue, it serves SHARDS as they are."""
    from muse_server.api.shard import run_shard_server

    settings = ServerSettings(model, port, database, network, security, telemetry, triton)
    settings = replace(settings, search=search_options, shards=shards, activate=activate)
    run_shard_server(replace(settings, held_shards=tuple(shard or ()), share=share))


def install_triton(
    if_supported: Annotated[
        bool, Option("--if-supported", help="Do nothing on a system that has no such wheel.")
    ] = False,
) -> None:
    """Install NVIDIA's tritonserver (400 MB), for `--runtime triton` without Docker."""
    from muse_server.triton.installation import Installation, is_supported

    if if_supported and not is_supported():
        return
    installation = Installation()
    if not installation.is_complete:
        with progress_bar("Installing Triton"):
            installation.install()
    echo(f"Triton is installed in {installation.home}")


def check_triton(
    model: ModelFolder,
    url: Annotated[str, Argument(metavar="URL", help="host:port, or grpcs://host:port for TLS.")],
    tolerance: ToleranceOption = None,
    batch: BatchOption = None,
    calls: CallsOption = 20,
    shared_memory: Annotated[bool, Option(help="Use it for large inputs, if Triton can.")] = True,
    tls_ca: Annotated[Path | None, Option(help="The authority that signed Triton's key.")] = None,
    tls_cert: Annotated[Path | None, Option(help="Our PEM certificate, if Triton asks.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.")] = None,
) -> None:
    """Compare a running Triton with the CPU, and time it. Exit with 3 if they disagree."""
    from muse_jobs.client.connection import Tls
    from muse_jobs.model.folder import Model
    from muse_jobs.model.runtimes.comparison import Trial
    from muse_server.triton.check import check_server

    tls = Tls(tls_ca, tls_cert, tls_key)
    if not url.startswith(TLS_SCHEME) and tls != Tls():
        raise InvalidInputError(f"the --tls options need a URL that starts with {TLS_SCHEME}")
    passed = check_server(
        Model.open(model),
        url.removeprefix(TLS_SCHEME),
        Trial(calls, batch, tolerance),
        tls=tls if url.startswith(TLS_SCHEME) else None,
        shared_memory=shared_memory,
    )
    raise Exit(0 if passed else CHECK_FAILED)
