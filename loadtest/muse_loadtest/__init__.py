"""Benchmarks. Private: use them through the `muse` command."""
