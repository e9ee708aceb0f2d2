"""What the paper's baseline costs: XGBoost scoring every open ad for one seeker.

The trees are grown on noise, since only their number and depth bear on the cost.
"""

import numpy as np
from xgboost import XGBRegressor

from muse_loadtest.benchmarks.meters import cheapest_ms

_FEATURES = 2 * 500 + 20
"""Both sides' general vectors, and the pair features."""
_TREES, _DEPTH, _EXAMPLES = 300, 8, 2_000


def xgboost_cpu_ms(ads: int) -> float:
    pairs = np.random.default_rng(0).random((max(ads, _EXAMPLES), _FEATURES), np.float32)
    trees = XGBRegressor(
        n_estimators=_TREES,
        max_depth=_DEPTH,
        learning_rate=0.02,
        colsample_bytree=0.02,
        max_bin=8,
        n_jobs=1,
    ).fit(pairs[:_EXAMPLES], pairs[:_EXAMPLES, :30].sum(axis=1))
    return cheapest_ms(lambda: trees.predict(pairs[:ads]), 1)
