"""The load generator and the benchmarks. Private: use them through the `muse` command."""
