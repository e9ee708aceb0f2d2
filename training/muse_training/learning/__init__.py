"""Sampling, losses and the training schedule. Plain functions that know nothing of Ray."""
