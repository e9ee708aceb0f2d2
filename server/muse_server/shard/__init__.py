"""The shard server: snapshots, kept level with the catalogue, and searched in batches."""
