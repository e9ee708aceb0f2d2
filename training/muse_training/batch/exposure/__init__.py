"""Sharing ads out: their predicted demand, the prices that follow, and what those change."""
