"""A/B tests: their definition, and the arm that each seeker and answer belongs to."""
