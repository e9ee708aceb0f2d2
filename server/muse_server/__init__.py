"""The gateway, the shard server and a local cluster. Private: use the `muse` command."""
