"""Naming the extra that a command lacks."""

from importlib.metadata import entry_points
from importlib.util import find_spec

from muse_jobs.errors import MuseError

EXTRA_OF_PACKAGE = {"muse_training": "train", "muse_server": "server", "muse_loadtest": "loadtest"}
WITNESSES = {"train": "ray", "server": "grpc_health", "loadtest": "hdrh"}
"""For each extra, a module that no other brings."""


def require_extras(*extras: str) -> None:
    """For a command that runs other commands, so that it fails before any long work."""
    if lacking := [extra for extra in extras if not find_spec(WITNESSES[extra])]:
        raise MuseError(_advice(",".join(lacking)))


def explain_missing(module: str | None, command: str) -> str:
    packages = (
        entry.module.partition(".")[0]
        for entry in entry_points(group="muse_jobs.commands", name=command)
    )
    return f"{module} is missing: {_advice(EXTRA_OF_PACKAGE.get(next(packages, ''), 'train'))}"


def _advice(extras: str) -> str:
    # The project is on no index, where its bare name could be a stranger's package.
    return f"install this project again from the same path or URL, with the extra [{extras}]"
