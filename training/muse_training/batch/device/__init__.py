"""The batch job on a torch device: filter, scan, pair features, reranker and cut.

This is `muse_jobs.recommender` again, for thousands of seekers at a time, and tests hold each step
to the usual one. It imports neither Polars nor pydantic, so that it can be checked on a machine
that has only torch, NumPy and ONNX. That is why it repeats a few of `muse_jobs`' constants.
"""
