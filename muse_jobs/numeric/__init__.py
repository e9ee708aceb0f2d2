"""Array types, and the decorator that compiles loops with Numba."""
