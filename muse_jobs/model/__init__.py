"""The model folder, and the runtimes that run its networks."""
