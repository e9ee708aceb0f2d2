"""MUSE.0, MUSE.1 and MUSE.2 as torch modules."""
