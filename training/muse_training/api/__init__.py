"""Training, recommending, evaluating and auditing from Python, on Polars frames or files.

The names in `__all__` are public, and docs/python.md introduces them. The `muse` commands call
these functions. Each function imports its large libraries when it runs.
"""

from muse_jobs.io.report_page import Report
from muse_training.api.arguments import Dataset
from muse_training.api.matching import match_skills, match_titles
from muse_training.api.models import Model, load, train
from muse_training.api.recommending import recommend
from muse_training.api.reports import audit, evaluate

__all__ = [
    "Dataset",
    "Model",
    "Report",
    "audit",
    "evaluate",
    "load",
    "match_skills",
    "match_titles",
    "recommend",
    "train",
]
