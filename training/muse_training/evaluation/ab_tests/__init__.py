"""Reading the outcome of an A/B test from its events."""
