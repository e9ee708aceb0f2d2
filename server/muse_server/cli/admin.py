"""The commands that talk to a running gateway. They need only the plain install."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from typer import Exit, Option, echo

from muse_jobs import Client
from muse_jobs.cli.option_groups import with_option_groups
from muse_jobs.cli.options import CHECK_FAILED, TOKEN_VARIABLE, Credentials, JsonOption, ModelFolder
from muse_jobs.cli.progress import progress_bar
from muse_jobs.v1.admin_pb2 import ClusterStatus, GatewayStatus, ReplicaStatus
from muse_server.options import ShardsFolder

Timeout = Annotated[float, Option(min=1, help="Seconds to wait for every server to load it.")]


@dataclass(frozen=True)
class Gateway(Credentials):
    server: Annotated[
        str, Option(help=f"A gateway's host:port. A token for it goes in {TOKEN_VARIABLE}.")
    ] = "127.0.0.1:50051"

    def client(self, timeout: float = 10.0) -> Client:
        return Client(self.server, timeout=timeout, tls=self.transport, token=self.token)


@with_option_groups
def status(gateway: Gateway, as_json: JsonOption = False) -> None:
    """Show the servers, and how each release does. Exit with 3 if a shard has none serving."""
    with gateway.client() as client:
        cluster = client.status()
    if as_json:
        echo(
            MessageToJson(
                cluster, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
            )
        )
    else:
        _show(cluster)
        _show_results(cluster)
    states = [{replica.state for replica in shard.replicas} for shard in cluster.shards]
    if (
        cluster.triton_unavailable
        or not states
        or any(ReplicaStatus.SERVING not in each for each in states)
    ):
        raise Exit(CHECK_FAILED)


@with_option_groups
def rollout(
    model: ModelFolder, shards: ShardsFolder, gateway: Gateway, timeout: Timeout = 600
) -> None:
    """Move the traffic to another model or other shards, once every server has warmed them up."""
    with gateway.client(timeout) as client, progress_bar("Rolling out"):
        cluster = client.roll_out(model.absolute(), shards.absolute())
    _show(cluster)


@with_option_groups
def rollback(gateway: Gateway, timeout: Timeout = 600) -> None:
    """Move the traffic back to the release that served before."""
    with gateway.client(timeout) as client, progress_bar("Rolling back"):
        cluster = client.roll_back()
    _show(cluster)


def _show(cluster: ClusterStatus) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    echo(f"Release {cluster.release_id}, of model {cluster.model_id}")
    if cluster.triton_unavailable:
        echo("The gateway's Triton does not answer")
    table = Table("Shard", "Replica", "State", "Ads", "Position", "Lag", box=box.SIMPLE)
    for shard in cluster.shards:
        if not shard.replicas:
            table.add_row(shard.shard, "none")
        for each in shard.replicas:
            figures = f"{each.ads:,}", str(each.position), f"{each.lag_seconds:.1f} s"
            table.add_row(shard.shard, each.address, _state(each), *figures)
    for each in cluster.other_servers:
        table.add_row("none", each.address, _state(each))
    gateways = Table("Gateway", "Host", "Process", "State", "Release", box=box.SIMPLE)
    for column in gateways.columns:
        column.overflow = "fold"  # Pods' names differ only at their ends.
    for own in cluster.gateways:
        state = GatewayStatus.State.Name(own.state).lower()
        gateways.add_row(own.address, own.host, str(own.process_id), state, own.release_id)
    Console(markup=False, emoji=False).print(table, gateways)
    for line in _remarks(cluster):
        echo(line)


def _show_results(cluster: ClusterStatus) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    if not cluster.releases:  # The gateway is of an earlier release.
        return
    headers = "Release", "Answers", "Empty", "Shown", "Click rate", "Application rate"
    table = Table(*headers, box=box.SIMPLE)
    for each in cluster.releases:
        table.add_row(
            each.release_id,
            f"{each.answers:,}",
            _percent(each, "empty_share"),
            f"{each.shown or each.matches:,}",
            _percent(each, "click_rate"),
            _percent(each, "application_rate"),
        )
    Console(markup=False, emoji=False).print(table)
    if cluster.HasField("model_train_time"):
        days, when = cluster.model_age_seconds / 86_400, cluster.model_train_time.ToDatetime()
        echo(f"The model's age is {days:.1f} days: it was trained on {when:%Y-%m-%d at %H:%M} UTC")
    else:
        echo("The model's age is unknown")
    for name, own in (("requests", cluster.unknown_in_requests), ("ads", cluster.unknown_in_ads)):
        words, codes = _percent(own, "words"), _percent(own, "codes")
        echo(f"Unknown to the model, in {name}: words {words}, codes {codes}")


def _percent(message: Message, name: str) -> str:
    return f"{getattr(message, name):.2%}" if message.HasField(name) else "-"


def _remarks(cluster: ClusterStatus) -> Iterator[str]:
    replicas = {each.address: each for shard in cluster.shards for each in shard.replicas}
    for each in (*replicas.values(), *cluster.other_servers):
        if each.catalogue_unavailable and each.state != ReplicaStatus.DOWN:
            yield f"{each.address} is stale: it cannot reach the catalogue"
        elif each.state == ReplicaStatus.LAGGING:
            yield f"{each.address} is stale: it is catching up with the catalogue"
    for own in cluster.gateways:
        if own.failure:
            yield f"Process {own.process_id} on {own.host}: {own.failure}"


def _state(replica: ReplicaStatus) -> str:
    return ReplicaStatus.State.Name(replica.state).lower()
