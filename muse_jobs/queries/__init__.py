"""Reading what a seeker types into a trade, a place, filters and keywords."""
