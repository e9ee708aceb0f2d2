"""The ads that a seeker was shown beside the one that they chose, and did not take."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from muse_jobs.io.tables.events import PAIR, showings
from muse_training.datasets.versions import rows_at

MOST_PASSED_OVER = 10
"""For one pair."""
_DAY = ["seeker_id", "date"]


def passed_over(interactions: pl.DataFrame, pairs: pl.DataFrame, ads: pl.DataFrame) -> csr_array:
    """[pairs, ads]: for the ads of the pair's day, their position divided by that of its own ad.

    Dismissed ads come first and then the best placed, since those were surely seen. A dismissed ad
    counts as being at the top. Where a position is unknown, the two count as level.
    """
    if (shown := showings(interactions)).is_empty():
        return csr_array((len(pairs), len(ads)), dtype=np.float32)
    own = pairs.select(*PAIR, "date").with_row_index("pair")
    own = own.join(shown, [*PAIR, "date"], how="left", nulls_equal=True)
    position = pl.when("dismissed").then(1).otherwise("position")
    others = (
        shown.join(pairs, PAIR, how="anti")
        .join(pairs, _DAY, how="semi", nulls_equal=True)
        .join(ads, "ad_id", how="semi")
        .with_columns(position=position)
        .sort("dismissed", "position", "ad_id", descending=[True, False, False], nulls_last=True)
        .filter(pl.int_range(pl.len()).over(_DAY) < MOST_PASSED_OVER)
    )
    others = others.select(*_DAY, "position", row=pl.Series(rows_at(others, ads, "ad_id")))
    found = own.select(*_DAY, "pair", own="position").join(others, _DAY, nulls_equal=True)
    ratios = (found["position"] / found["own"]).fill_null(1).to_numpy().astype(np.float32)
    places = (found[name].to_numpy().astype(np.int32) for name in ("pair", "row"))
    return csr_array((ratios, tuple(places)), (len(pairs), len(ads)))
