"""Parsing numbers, dates, yes and no, and lists, in the ways that people write them."""
