"""Seekers, ads and interactions: their columns, and reading and writing them."""
