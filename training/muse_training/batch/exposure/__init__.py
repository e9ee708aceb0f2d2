"""Exposure re-ranking offline: predicting demand, fitting penalties, and evaluating them."""
