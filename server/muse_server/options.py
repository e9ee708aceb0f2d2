"""The servers' command-line options, in groups that several commands share."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from muse_jobs.cli.options import RankerOption, SearchOption, ServingDate, TierOption
from muse_jobs.client.connection import Tls
from muse_jobs.index.methods import SearchMethod

LOOPBACK = "127.0.0.1"
CONNECTION_SECONDS = 300
"""A connection's longest life. Callers look up DNS only when they reconnect."""
TLS_SCHEME = "grpcs://"
"""Before the address of a Triton that speaks TLS."""
SHARD_TOKEN_VARIABLE = "MUSE_SHARD_TOKEN"
SETTINGS_VARIABLE = "MUSE_SERVER_SETTINGS"
"""How `muse serve` gives a child its `ServerSettings`. Other users can read a command line."""

ShardsFolder = Annotated[Path, Argument(metavar="SHARDS", help="A folder written by `muse shard`.")]
Port = Annotated[int, Option(min=0, max=65_535, help="0 takes a free port.")]
OpenDays = Annotated[
    int | None,
    Option(
        "--open-days",
        min=0,
        max=36_500,
        help="An ad with no `closes` lapses this long after its last write or sync; 0 for never. "
        "Default: the model's `open_days`.",
    ),
]


class LogLevel(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class NetworkOptions:
    host: Annotated[str, Option(help="The address to listen on.")] = LOOPBACK
    drain_seconds: Annotated[
        float, Option(min=0, max=600, help="After SIGTERM, go on answering as NOT_SERVING.")
    ] = 0.0

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"


@dataclass(frozen=True)
class HttpOptions:
    http_port: Annotated[
        int | None,
        Option(
            min=0, max=65_535, help="Also serve JSON over HTTP, and a page at /. 0 is any port."
        ),
    ] = None
    allow_origin: Annotated[
        list[str] | None,
        Option(help="A site whose pages may call it, as in https://example.org. Repeatable."),
    ] = None
    allow_host: Annotated[
        list[str] | None,
        Option(help="Another name by which callers reach that port, as a proxy's. Repeatable."),
    ] = None


@dataclass(frozen=True)
class Security:
    tls_cert: Annotated[Path | None, Option(help="This server's PEM certificate.")] = None
    tls_key: Annotated[Path | None, Option(help="Its private key.")] = None
    tls_client_ca: Annotated[
        Path | None, Option(help="Take only callers with a certificate from this authority.")
    ] = None
    tls_ca: Annotated[
        Path | None, Option(help="Call shard servers over TLS, and trust this authority.")
    ] = None
    tokens: Annotated[Path | None, Option(help="A TOML file of tokens and their scopes.")] = None
    insecure: Annotated[
        bool, Option("--insecure", help="Listen beyond loopback without TLS or tokens.")
    ] = False

    @property
    def outgoing_tls(self) -> Tls:
        return Tls(self.tls_ca, self.tls_cert, self.tls_key)


@dataclass(frozen=True)
class Telemetry:
    log_level: Annotated[LogLevel | None, Option(help="`info` logs every call.")] = None
    metrics_port: Annotated[
        int | None, Option(min=1, max=65_535, help="Serve /metrics and /ready over HTTP.")
    ] = None
    metrics_host: Annotated[str, Option(help="The address of that port.")] = LOOPBACK
    otlp_endpoint: Annotated[
        str | None, Option(help="Send traces to this OTLP/gRPC collector: http(s)://host:port.")
    ] = None


@dataclass(frozen=True)
class Triton:
    triton_url: Annotated[
        str | None, Option(help="host:port of a running Triton, or grpcs://host:port for TLS.")
    ] = None
    no_shared_memory: Annotated[
        bool,
        Option(
            "--no-shared-memory",
            help="Send Triton every tensor in the call, as to another machine.",
        ),
    ] = False

    def address(self, security: Security) -> tuple[str, Tls | None]:
        url = str(self.triton_url)
        tls = security.outgoing_tls if url.startswith(TLS_SCHEME) else None
        return url.removeprefix(TLS_SCHEME), tls


@dataclass(frozen=True)
class GatewayOptions:
    tier: TierOption = None
    ranker: RankerOption = None
    experiment: Annotated[
        Path | None, Option(help="A TOML file that splits seekers between rankers.")
    ] = None
    at: ServingDate = None
    max_requests: Annotated[
        int, Option(min=1, help="Refuse recommendations beyond this many at once.")
    ] = 1_024
    latency_target_ms: Annotated[
        int, Option(min=1, help="Under overload, refuse enough to answer the rest within this.")
    ] = 100


@dataclass(frozen=True)
class SearchOptions:
    search: SearchOption = SearchMethod.AUTO
    compact_after: Annotated[
        int, Option(min=1, help="Compact a shard after this many changes, or a tenth of its ads.")
    ] = 2_000
    open_days: OpenDays = None


@dataclass(frozen=True)
class Siblings:
    """The gateways of one `muse serve` that each hold every shard."""

    folder: Path
    number: int
    """This one's, from 0."""
    count: int


@dataclass(frozen=True)
class ServerSettings:
    """All that a gateway or a shard server is told. One with `siblings` is both at once."""

    model: Path
    port: int
    database: str | None
    network: NetworkOptions
    security: Security
    telemetry: Telemetry
    triton: Triton

    gateway: GatewayOptions = GatewayOptions()
    http: HttpOptions = HttpOptions()
    shard_servers: tuple[str, ...] = ()
    topology: Path | None = None
    share_port: bool = False
    siblings: Siblings | None = None

    search: SearchOptions = SearchOptions()
    shards: Path = Path()
    held_shards: tuple[str, ...] = ()
    share: str = "1/1"
    activate: bool = False
    checked_folders: tuple[str, ...] = ()
    """What `muse serve` has checked already; see `muse_jobs.io.manifest`."""

    def http_url(self, port: int) -> str:
        return f"{'https' if self.security.tls_cert else 'http'}://{self.network.address(port)}/"
