"""Logs, metrics and traces. None of them carries anything about a seeker."""
