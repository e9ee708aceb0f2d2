from pathlib import Path

import pytest
import sqlalchemy as sa
import yaml

from tests.deploy.tools import COMPOSE_VARIABLES, DEPLOY, compose_config, output, parse, run


def test_its_command_lines_serve_every_shard_once(composed):
    holders = composed.holders
    assert holders.keys() == {"region-01", "region-02", "_anywhere"}
    assert [len(each) for each in holders.values()] == [1, 1, 1]
    assert len(set.union(*holders.values())) == 2
    assert composed.listening_hosts == {"127.0.0.1"}


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port.get("host_ip") for port in ports} == {"127.0.0.1"}


@pytest.mark.parametrize("name", COMPOSE_VARIABLES)
def test_passwords_and_releases_have_no_default(name):
    result = compose_config(COMPOSE_VARIABLES | {name: ""})
    assert result.returncode and name in result.stderr


def test_servers_log_in_to_the_database_that_it_creates(services):
    ours = services["gateway"]["environment"]
    url = sa.make_url(ours["MUSE_DATABASE"])
    assert services[url.host]["environment"] == {
        "POSTGRES_USER": url.username,
        "POSTGRES_DB": url.database,
        "POSTGRES_PASSWORD": ours["PGPASSWORD"],
    }


def test_every_mounted_file_exists(services):
    sources = {
        Path(volume["source"])
        for name in ("prometheus", "grafana")
        for volume in services[name]["volumes"]
        if volume["type"] == "bind"
    }
    assert {path.is_file() for path in sources} == {True}


def test_prometheus_takes_its_files_and_scrapes_every_server(services, tmp_path):
    for volume in services["prometheus"]["volumes"]:
        if volume["type"] == "bind":
            (tmp_path / Path(volume["target"]).name).symlink_to(volume["source"])
    assert "1 rule files found" in output(
        run("promtool", "check", "config", tmp_path / "prometheus.yml")
    )
    (job,) = yaml.safe_load((DEPLOY / "compose/prometheus.yaml").read_text())["scrape_configs"]
    assert {(name, each["port"]) for each in job["dns_sd_configs"] for name in each["names"]} == {
        (name, parse(service["command"])["metrics_port"])
        for name, service in services.items()
        if service["image"].startswith("muse-serving:")
    }
