"""The public clients, and how they connect."""
