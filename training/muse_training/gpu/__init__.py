"""What runs on a GPU besides training, and the checks of all of it against the CPU."""
