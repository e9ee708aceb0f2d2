"""The cache's folder, and the defaults of Python and of libraries that our processes change."""

import gc
import os
from pathlib import Path

_QUIET = {
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
_OBJECTS_PER_COLLECTION = 20_000


def disable_telemetry() -> None:
    """Call before ONNX Runtime or Ray loads. Child processes inherit the result."""
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)


def disable_grpc_in_forks() -> None:
    """Call before the first channel. Our forks only start programs, and need no gRPC.

    By default gRPC restarts its threads in a fork, and one of them now and then aborts the child
    when its files are closed, just before the program would start.
    """
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")


def collect_garbage_seldom() -> None:
    """At the default of 700, a table's rows or the requests in flight are walked many times."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)


def cache_home() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("MUSE_CACHE") or Path(shared) / "muse-jobs")
