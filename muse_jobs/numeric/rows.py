"""Joining columns that were computed in parts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack


def joined_rows(parts: Sequence[Any]) -> Any:
    """The rows of some sparse arrays, or of some dense ones, one part after another."""
    return vstack(parts, format="csr") if isinstance(parts[0], csr_array) else np.concatenate(parts)
