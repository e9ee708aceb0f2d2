"""Training, export, batch jobs and simulation. Private: use it through the `muse` command."""

from muse_jobs.environment import disable_telemetry

disable_telemetry()
