import re
import tomllib

import yaml

from tests.deploy.tools import CHART, DEPLOY
from tests.support import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_the_build_context_has_all_that_the_wheel_is_made_of():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    kept = {line.removeprefix("!") for line in lines if line.startswith("!")}
    packages = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    linked = {
        str(path.resolve().relative_to(ROOT.resolve()))
        for package in packages
        for path in (ROOT / package).rglob("*")
        if path.is_symlink()
    }
    files = "pyproject.toml", "constraints.txt", "LICENSE", PYPROJECT["project"]["readme"]
    assert kept == {*packages, *linked, *files}


def test_every_file_names_the_images_of_this_version():
    files = [path for path in DEPLOY.rglob("*") if path.is_file()] + [ROOT / "docs/deployment.md"]
    tags = re.findall(r"muse-(?:serving|training):([\d.]+)", "".join(f.read_text() for f in files))
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert {*tags, chart["appVersion"]} == {PYPROJECT["project"]["version"]}
