"""Reading the outcome of a field test from its events."""
