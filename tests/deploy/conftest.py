import subprocess
import sys
from typing import NamedTuple

import polars as pl
import pytest
import yaml

from muse_jobs import Client
from muse_jobs.cli.options import DATABASE_VARIABLE
from muse_jobs.index.methods import SearchMethod
from tests.deploy.containers import Node, Pod, write_and_get_recommended
from tests.deploy.tools import compose_config, empty_database, output
from tests.http.callers import JSON, fetch
from tests.server.harness import serving_replicas
from tests.support import listening_hosts, write_shards


class Observed(NamedTuple):
    holders: dict[str, set[str]]
    listening_hosts: set[str]
    metrics_pages: list[str]


@pytest.fixture(scope="session")
def ads(open_ads):
    """They fit one answer. They have no dates, since a deployment serves today's ads."""
    first_two = open_ads.filter(pl.col("region").is_in(["region-01", "region-02"]))
    kinds = first_two.group_by("region", pl.col("remote").fill_null(False).alias("is_remote"))
    return kinds.head(20).drop("opens", "closes", "is_remote")


@pytest.fixture(scope="session")
def release(model, ads, tmp_path_factory):
    """A folder with `model` and `shards`: region-01, region-02 and _anywhere."""
    folder = tmp_path_factory.mktemp("releases") / "first"
    folder.mkdir()
    (folder / "model").symlink_to(model.folder)
    write_shards(model, ads, folder / "shards", SearchMethod.AUTO)
    return folder


@pytest.fixture(scope="session")
def services():
    return yaml.safe_load(output(compose_config()))["services"]


@pytest.fixture(scope="session")
def composed(services, release, ads):
    """What was seen of the Compose file's servers, one replica each, once they had recommended."""
    ours = [name for name, each in services.items() if each["image"].startswith("muse-serving:")]
    with empty_database() as url, Node() as node:
        for name in ours:
            node.names[name].append(Pod())
        for name in ours:
            service, (pod,) = services[name], node.names[name]
            assert DATABASE_VARIABLE in service["environment"]
            environment = service["environment"] | {DATABASE_VARIABLE: url}
            mounts = {volume["target"]: release for volume in service["volumes"]}
            node.start_muse(pod, service["command"], mounts, environment)
        for name in ours:
            _wait_until_healthy(*node.names[name], services[name]["healthcheck"]["test"])
        (gateway,) = node.names["gateway"]
        grpc, http = (gateway.ports[each["target"]] for each in services["gateway"]["ports"])
        with Client(f"127.0.0.1:{grpc}", timeout=60) as client:
            write_and_get_recommended(client, ads)
            client.get_ad("fresh")
            as_a_neighbour = JSON | {"Host": "gateway:8080"}
            assert fetch(f"http://127.0.0.1:{http}", headers=as_a_neighbour).body["matches"]
            pages = [pod.text_at(9464, "/metrics") for (pod,) in node.names.values()]
            return Observed(serving_replicas(client), listening_hosts(node.processes), pages)


def _wait_until_healthy(pod, check):
    pod.wait_until(lambda: pod.status_of(9464, "/ready"))
    _, program, *arguments = pod.on_loopback(check)
    assert program == "python"
    subprocess.run([sys.executable, *arguments], check=True, env={})
