"""Training, export, batch jobs and simulation. Only `muse_training.api` is public."""

import os

from muse_jobs.environment import disable_telemetry

disable_telemetry()
# Before torch loads. By default its threads spin for milliseconds between operations, and beside
# another process they spend their whole turn waiting for one that has no core.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")
