"""`muse check`: what is wrong with a dataset, and what a model could learn from it."""
