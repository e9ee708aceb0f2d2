"""What the adversary buys and what it costs: recall against leakage and gaps."""
