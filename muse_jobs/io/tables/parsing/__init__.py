"""The ways in which people write numbers, dates, yes and no, and lists."""
