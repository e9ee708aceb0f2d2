"""The deployment files, as the real tools and the real command line read them."""

import os
import shutil
import subprocess
import sysconfig
from contextlib import contextmanager

import pytest
import typer.main
import yaml

from muse_jobs.cli.app import build_app
from muse_server.api.authentication import require_protection
from muse_server.options import Security
from tests.server.postgres import Postgres, programs
from tests.support import ROOT

DEPLOY = ROOT / "server/deploy"
CHART, MONITORING = DEPLOY / "chart", DEPLOY / "monitoring"
OLDEST_KUBERNETES = "1.29.0"
COMPOSE_VARIABLES = {
    "MUSE_RELEASES": "/srv/releases",
    "POSTGRES_PASSWORD": "p@ss/word",
    "GRAFANA_PASSWORD": "another",
}


def missing(what):
    (pytest.fail if "CI" in os.environ else pytest.skip)(f"{what} is not installed")


@contextmanager
def empty_database():
    if not programs():
        missing("PostgreSQL")
    with Postgres() as server:
        yield server.new_database()


def run(tool, *arguments, **options):
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    command = [shutil.which(tool, path=folders) or missing(tool), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def output(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def compose_config(variables=COMPOSE_VARIABLES):
    file = DEPLOY / "compose/compose.yaml"
    return run("docker-compose", "--file", file, "config", env=variables)


def helm_template(values, *options):
    options = f"--kube-version={OLDEST_KUBERNETES}", "--namespace=jobs", "--values=-", *options
    return run("helm", "template", "muse", CHART, *options, input=yaml.safe_dump(values))


def render(values, *options):
    """The chart's objects, by kind and name."""
    objects = filter(None, yaml.safe_load_all(output(helm_template(values, *options))))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def require_valid(objects, folder):
    """By the schemas of the oldest Kubernetes that the chart takes, with no unknown field."""
    (file := folder / "objects.yaml").write_text(yaml.safe_dump_all(objects))
    report = output(run("kubernetes-validate", "--strict", f"-k={OLDEST_KUBERNETES}", file))
    assert report.count("passed for resource") == len(objects), report


def pods_of(objects):
    """The pod template of each Deployment, by its name."""
    return {
        name: each["spec"]["template"]
        for (kind, name), each in objects.items()
        if kind == "Deployment"
    }


def selected(selector, pods):
    return {
        name for name, pod in pods.items() if selector.items() <= pod["metadata"]["labels"].items()
    }


def parse(arguments):
    """The parameters that `muse` takes from these arguments. Nothing runs."""
    name, *rest = arguments
    return typer.main.get_command(build_app()).commands[name].make_context(name, rest).params


def require_reachable(arguments):
    """A server that a test starts is on loopback, where `muse` asks for no protection."""
    given = parse(arguments)
    assert given["host"] == given["metrics_host"] == "0.0.0.0"
    require_protection(given["host"], Security(**{name: given[name] for name in vars(Security())}))
