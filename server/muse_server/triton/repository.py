"""A model repository of links, which Triton polls.

A network's name carries its model's id, so releases load side by side and nothing is reloaded in
place. A Triton that restarts finds them all again.
"""

import contextlib
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from muse_jobs.errors import MuseError, UnavailableError
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes.triton import TritonRuntime
from muse_jobs.numeric.arrays import Array

_LOAD_SECONDS = 60.0


def link_networks(model: Model, repository: Path) -> None:
    for name in map(model.network_name, model.networks):
        if not (repository / name).exists():
            (repository / name).unlink(missing_ok=True)  # A link to a folder that has moved.
            with contextlib.suppress(FileExistsError):
                (repository / name).symlink_to(model.repository / name)


class LinkedRuntime:
    def __init__(
        self, model: Model, repository: Path, connect: Callable[[], TritonRuntime]
    ) -> None:
        self._model, self._repository = model, repository
        link_networks(model, repository)
        deadline = time.monotonic() + _LOAD_SECONDS
        while True:
            try:
                self._runtime = connect()
                return
            except MuseError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.5)

    def run(self, network: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        try:
            return self._runtime.run(network, inputs)
        except UnavailableError:
            # Another process that shares this Triton may have unloaded the model.
            link_networks(self._model, self._repository)
            raise

    def close(self) -> None:
        """Unloads the model."""
        self._runtime.close()
        for name in map(self._model.network_name, self._model.networks):
            if (self._repository / name).is_symlink():
                (self._repository / name).unlink(missing_ok=True)
