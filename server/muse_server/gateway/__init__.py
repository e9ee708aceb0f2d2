"""The public side: encode a seeker, fan out to the shards, merge."""
