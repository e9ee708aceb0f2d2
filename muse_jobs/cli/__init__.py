"""The `muse` command: its app, shared options, progress, signals and child processes."""
