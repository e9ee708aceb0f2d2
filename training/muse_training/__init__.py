"""Training, export, batch jobs and simulation. Only `muse_training.api` is public."""

from muse_jobs.environment import disable_telemetry

disable_telemetry()
