"""Training: sampling, losses, the stages, the loop, and the export of a model."""
