"""Batch jobs: building shards, recommending for a file of seekers, and exposure."""
