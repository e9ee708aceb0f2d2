"""A simulated labour market, where the truth is known."""
