"""Which extra a command lacks, and the command that adds it.

The project is on no index, where its bare name could be a stranger's. So the remedy names the
place that it was installed from, which pip records (PEP 610).
"""

import json
import shlex
import sys
from collections.abc import Sequence
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from traceback import walk_tb
from urllib.parse import urlsplit

from muse_jobs.errors import MuseError

_PROJECT = "muse-jobs"
EXTRA_OF_PACKAGE = {"muse_training": "train", "muse_server": "server", "muse_loadtest": "loadtest"}
WITNESSES = {"train": "ray", "server": "grpc_health", "loadtest": "hdrh"}
"""For each extra, a module that no other brings."""


def require_extras(*extras: str) -> None:
    """For a command that runs other commands, so that it fails before any long work."""
    if lacking := [extra for extra in extras if not find_spec(WITNESSES[extra])]:
        raise MuseError(_needs(lacking))


def explain_missing(error: ModuleNotFoundError) -> str:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    extras = (EXTRA_OF_PACKAGE.get(module.partition(".")[0]) for module in modules)
    return f"{error.name} is missing: {_needs([next(filter(None, extras), 'train')])}"


def install_command(extras: Sequence[str], direct_url: str | None) -> str:
    """`direct_url` is the text of pip's record, if it kept one."""
    from urllib.request import url2pathname  # Slow to load, and `--help` does not need it.

    pip, wanted = [sys.executable, "-m", "pip", "install"], f"[{','.join(extras)}]"
    origin = json.loads(direct_url or '{"url": ""}')
    url, vcs, folder = origin["url"], origin.get("vcs_info"), origin.get("subdirectory", "")
    if url.startswith("file:"):
        path = Path(url2pathname(urlsplit(url).path), folder)
        if not path.exists():
            url = ""
        elif not vcs:
            editable = origin.get("dir_info", {}).get("editable", False)
            return shlex.join([*pip, *["--editable"] * editable, f"{path}{wanted}"])
    if not url:
        return f"{shlex.join([*pip, f'.{wanted}'])}  # in a clone of the project"
    if vcs:
        url = url.replace("file:///", "file://localhost/")  # An older pip insists on a host.
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder:
        url += f"#subdirectory={folder}"
    return shlex.join([*pip, f"{_PROJECT}{wanted} @ {url}"])


def _needs(extras: Sequence[str]) -> str:
    command = install_command(extras, distribution(_PROJECT).read_text("direct_url.json"))
    named = " and ".join(f"the `{extra}` extra" for extra in extras)
    return f"this command needs {named}; run: {command}"
