"""Building title matchers from a taxonomy, and measuring them."""
