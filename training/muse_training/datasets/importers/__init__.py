"""Converting ads from other formats into an ads table."""
