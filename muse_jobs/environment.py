"""The cache's folder, and library defaults that reach outside the machine, turned off."""

import os
from pathlib import Path

_QUIET = {
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def disable_telemetry() -> None:
    """Call before ONNX Runtime or Ray loads. Child processes inherit the result."""
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)


def cache_home() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("MUSE_CACHE") or Path(shared) / "muse-jobs")
