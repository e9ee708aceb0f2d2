"""`python training/check_gpu.py`: every GPU path, checked and timed with no model and no data.

It is for a rented machine that has torch, NumPy, SciPy and ONNX, and cannot install anything else.
Only `simulated.py` needs more, and without that the other parts still run.
"""
