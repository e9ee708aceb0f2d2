"""Ads in other people's formats, made into an ads table."""
