"""The work that runs on Ray."""
