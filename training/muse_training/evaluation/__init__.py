"""`muse evaluate`: ranking held-out pairs on the serving path, and reporting on it."""
