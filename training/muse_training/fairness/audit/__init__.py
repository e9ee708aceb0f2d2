"""`muse audit`: gaps between two groups of seekers, in recommendations and in the market."""
