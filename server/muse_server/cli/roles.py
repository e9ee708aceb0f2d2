"""Running one gateway or shard server as a child of `muse serve`."""

import os
import sys

from pydantic import TypeAdapter

from muse_jobs.cli.exits import run_to_exit
from muse_server.options import SETTINGS_VARIABLE, ServerSettings


def main() -> None:
    if sys.argv[1] == "gateway":
        from muse_server.api.gateway_server import run_gateway as run
    else:
        from muse_server.api.shard import run_shard_server as run
    run(TypeAdapter(ServerSettings).validate_json(os.environ.pop(SETTINGS_VARIABLE)))


if __name__ == "__main__":
    run_to_exit(main)
