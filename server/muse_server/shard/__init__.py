"""The shard server: snapshots that follow the catalogue's log, and are searched in batches."""
