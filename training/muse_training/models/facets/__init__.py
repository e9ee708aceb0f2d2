"""The three facets of MUSE.0. Each gives a seeker and an ad a vector, and shares no weights."""
