"""What the wheel holds, and what each way of installing it can do."""

import json
import sys
import tomllib
import zipfile

import grimp
import pytest
from packaging.requirements import Requirement

from muse_jobs.cli.extras import EXTRA_OF_PACKAGE, WITNESSES
from tests.packaging.installs import Install, build_wheel, dependencies, metadata_of, top_level
from tests.support import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EVERY_HELP = """
import json, sys
before = set(sys.modules)
import typer.main
from muse_jobs.cli.app import build_app

def show(command, *words):
    assert root.main([*words, "--help"], "muse", standalone_mode=False) == 0
    for name, each in getattr(command, "commands", {}).items():
        show(each, *words, name)

show(root := typer.main.get_command(build_app()))
print(json.dumps(list(sys.modules.keys() - before)))
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="module")
def plain(wheel, tmp_path_factory):
    return Install.of(wheel, tmp_path_factory.mktemp("plain"))


def modules_with(wheel, *extras):
    names = top_level(dependencies(metadata_of(wheel), extras))
    return {name.partition(".")[0] for name in names}


def test_the_wheel_holds_every_file_of_the_packages(wheel):
    folders = [
        ROOT / each for each in PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    ]
    expected = {
        str(path.relative_to(folder.parent))
        for folder in folders
        for pattern in ("**/*", "model_repository/*")
        for path in folder.glob(pattern)
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == expected
    assert held > {
        "muse_jobs/py.typed",
        "muse_jobs/io/report_page.html",
        "muse_jobs/v1/recommendation.proto",
        "muse_server/catalogue/migrations/env.py",
        "muse_training/model_repository/reranker.pbtxt",
    }


def test_no_extra_asks_an_index_for_this_project(wheel):
    needed = {Requirement(line).name for line in metadata_of(wheel).requires}
    assert "hnswlib" in needed and "muse-jobs" not in needed


@pytest.mark.parametrize(("package", "extra"), EXTRA_OF_PACKAGE.items())
def test_each_extra_alone_has_all_that_its_package_imports(wheel, package, extra):
    ours = {"muse_jobs", package}
    graph = grimp.build_graph(
        *ours, include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )
    # Triton runs the one in its own environment, and benchmarks ask for every extra.
    apart = "muse_server.triton.backend", "muse_loadtest.benchmarks"
    modules = [each for each in graph.find_descendants(package) if not each.startswith(apart)]
    imported = {
        name.partition(".")[0] for each in modules for name in graph.find_upstream_modules(each)
    }
    assert "numpy" in imported
    assert imported - ours - sys.stdlib_module_names - modules_with(wheel, extra) == set()
    assert WITNESSES[extra] in modules_with(wheel, extra)
    assert WITNESSES[extra] not in modules_with(wheel, *WITNESSES.keys() - {extra})


def test_every_help_works_in_the_plain_install_and_loads_only_what_is_quick(plain):
    shown = plain.run("python", "-c", EVERY_HELP)
    assert "Usage: muse titles match" in shown.stdout, shown.stderr
    loaded = {name.partition(".")[0] for name in json.loads(shown.stdout.splitlines()[-1])}
    assert not {"rich", "pygments", "numpy"} & loaded


def test_the_plain_install_is_the_client_and_little_else(wheel, plain):
    assert not {"numpy", "polars", "hnswlib"} & modules_with(wheel)
    script = "import muse_jobs; muse_jobs.Client('127.0.0.1:1').close(); print(muse_jobs.__file__)"
    assert plain.run("python", "-c", script).stdout.startswith(str(plain.home))


@pytest.mark.parametrize(
    ("command", "extras"),
    [
        ("train data --out model", "train"),
        ("serve model shards", "server"),
        ("loadtest 127.0.0.1:1 --seekers seekers.csv --rate 1 --out report", "loadtest"),
        ("demo", "server,train"),
        ("benchmark serving --work bench", "loadtest,server,train"),
    ],
)
def test_a_missing_extra_is_named(plain, command, extras):
    result = plain.run("muse", *command.split())
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and line.endswith(f"with the extra [{extras}]")
