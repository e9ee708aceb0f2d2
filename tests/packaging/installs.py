"""The wheel, installed outside the checkout with only what it declares, and with no download."""

import os
import subprocess
import sys
import sysconfig
import tarfile
import venv
from contextlib import chdir
from dataclasses import dataclass
from importlib.metadata import distribution, distributions
from pathlib import Path

from hatchling import build
from packaging.requirements import Requirement

from tests.support import ROOT


def build_wheel(folder):
    """By way of the source archive, as `python -m build` does."""
    with chdir(ROOT):
        archive = folder / build.build_sdist(str(folder))
    with tarfile.open(archive) as sources:
        sources.extractall(folder, filter="data")
    with chdir(folder / archive.name.removesuffix(".tar.gz")):
        return folder / build.build_wheel(str(folder))


def metadata_of(wheel):
    (project,) = distributions(path=[str(wheel)])
    return project


def dependencies(project, extras=()):
    """Of the distributions installed here, those that pip would bring."""
    found, waiting = {}, [(project, extra) for extra in ("", *extras)]
    while waiting:
        parent, extra = waiting.pop()
        for needed in map(Requirement, parent.requires or ()):
            if not needed.marker or needed.marker.evaluate({"extra": extra}):
                for key in {(needed.name, each) for each in ("", *needed.extras)} - found.keys():
                    found[key] = distribution(needed.name)
                    waiting.append((found[key], key[1]))
    return found.values()


def top_level(installed):
    """The files and folders that these have in site-packages."""
    paths = (line.partition(",")[0] for each in installed for line in _record(each))
    return {path.partition("/")[0] for path in paths} - {"..", "__pycache__"}


def _record(installed):
    return installed.read_text("RECORD").splitlines()


@dataclass(frozen=True)
class Install:
    home: Path

    @classmethod
    def of(cls, wheel, home, extras=()):
        venv.create(home, symlinks=True)
        pip = sys.executable, "-m", "pip", "--python", home / "bin/python", "install"
        options = "--quiet", "--no-index", "--no-deps"
        subprocess.run([*pip, *options, wheel], check=True, env=_apart())
        ours = Path(sysconfig.get_path("purelib"))
        theirs = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
        for name in top_level(dependencies(metadata_of(wheel), extras)):
            (theirs / name).symlink_to(ours / name)
        return cls(home)

    def run(self, program, *arguments, **variables):
        return subprocess.run(
            [self.home / "bin" / program, *map(str, arguments)],
            cwd=self.home,
            env=_apart() | variables,
            capture_output=True,
            text=True,
            timeout=900,
        )


def _apart():
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
