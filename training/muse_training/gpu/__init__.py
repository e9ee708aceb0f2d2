"""Checks of the GPU paths against the CPU, and half precision."""
