"""What the paper's baseline costs: XGBoost scoring every open ad for one seeker.

The trees are grown on noise, since only their number and size bear on the cost.
"""

import numpy as np
from xgboost import XGBClassifier

from muse_loadtest.benchmarks.meters import cheapest_ms

_FEATURES = 2 * 500 + 20
"""Both sides' general vectors, and the pair features."""
_TREES, _DEPTH = 300, 8
_EXAMPLES = 1_000
"""More would grow larger trees, and flatter the comparison."""


def xgboost_cpu_ms(ads: int) -> float:
    rng = np.random.default_rng(0)
    pairs = rng.random((max(ads, _EXAMPLES), _FEATURES), np.float32)
    hired = rng.normal(pairs[:_EXAMPLES, :8].mean(axis=1), 0.1) > 0.5
    trees = XGBClassifier(
        n_estimators=_TREES, max_depth=_DEPTH, colsample_bytree=0.05, max_bin=8, n_jobs=1
    ).fit(pairs[:_EXAMPLES], hired)
    return cheapest_ms(lambda: trees.predict_proba(pairs[:ads]), 1)
