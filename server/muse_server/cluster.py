"""A whole cluster on one machine: Triton if asked for, the shard servers, and a gateway."""

import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from muse_jobs.errors import MuseError
from muse_jobs.model.folder import Model
from muse_jobs.processes import address_when_ready, child, muse_command, usable_cores
from muse_jobs.search.routing import ANYWHERE_SHARD
from muse_jobs.search.snapshot import ShardEntry, list_shards


@dataclass(frozen=True)
class Cluster:
    address: str
    processes: dict[str, subprocess.Popen[str]]

    def watch(self) -> None:
        """Returns only by raising: when a process ends, or on Ctrl-C."""
        while True:
            for name, process in self.processes.items():
                if process.poll() is not None:
                    raise MuseError(f"{name} ended with exit code {process.returncode}")
            time.sleep(0.25)


def share_out(shards: Sequence[ShardEntry], servers: int | None) -> list[list[str]]:
    """Shard names for each server, even in ads. By default, a server a region up to the cores."""
    regions = sum(shard.name != ANYWHERE_SHARD for shard in shards)
    servers = min(servers or max(1, min(regions, usable_cores())), len(shards))
    groups: list[list[ShardEntry]] = [[] for _ in range(servers)]
    for shard in sorted(shards, key=lambda shard: -shard.ads):
        min(groups, key=lambda group: sum(each.ads for each in group)).append(shard)
    return [[shard.name for shard in group] for group in groups]


@contextmanager
def local_cluster(
    model: Model,
    shards: Path,
    *,
    servers: int | None,
    start_triton: bool,
    shard_options: Sequence[str],
    gateway_options: Sequence[str],
) -> Iterator[Cluster]:
    """On leaving, the gateway drains and stops first, and Triton last."""
    groups = share_out(list_shards(shards, model), servers)
    with ExitStack() as stack:
        processes = {}
        runtime: list[str] = []

        def start(role: str, *arguments: object) -> subprocess.Popen[str]:
            return stack.enter_context(
                child(muse_command(role, model.folder, *arguments, *runtime))
            )

        if start_triton:
            from muse_server.triton.process import local_triton

            processes["Triton"], url = stack.enter_context(local_triton(model.repository))
            runtime.append(f"--triton-url={url}")
        shard_servers = {
            f"the shard server of {', '.join(names)}": start(
                "shard-server",
                shards.resolve(),
                "--port=0",
                *shard_options,
                *(f"--shard={name}" for name in names),
            )
            for names in groups
        }
        links = [
            f"--shard-server={address_when_ready(process, name)}"
            for name, process in shard_servers.items()
        ]
        gateway = start("gateway", *links, *gateway_options)
        address = address_when_ready(gateway, "the gateway")
        yield Cluster(address, processes | shard_servers | {"the gateway": gateway})
