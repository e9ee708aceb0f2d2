"""Datasets: checking, importing, simulating and splitting them, and the training set."""
