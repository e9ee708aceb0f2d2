"""The commands. Each imports its libraries only when it runs, so that `--help` needs none."""
