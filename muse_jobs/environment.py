"""Library defaults that reach outside the machine, turned off in one place."""

import os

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
