"""The truth about ads, seekers, events and the release to serve, in SQLite or PostgreSQL."""
