"""Fitting what a model needs for queries: its places, and the words of its ads."""
