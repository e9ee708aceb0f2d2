"""A real tritonserver on this machine, with no Docker."""
