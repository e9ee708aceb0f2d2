import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from muse_jobs.errors import FailedPreconditionError
from muse_jobs.index.quantisation import QuantisedVectors


@given(
    seed=st.integers(0, 1_000),
    ads=st.sampled_from([1, 2, 50, 700]),
    width=st.sampled_from([16, 64, 65, 128]),
    decay=st.sampled_from([0.0, 0.8, 1.0]),
    scale=st.sampled_from([0.0, 1e-3, 1.0, 1e3]),
    offset=st.sampled_from([0.0, 50.0]),
)
def test_no_score_exceeds_its_upper_bound(seed, ads, width, decay, scale, offset):
    rng = np.random.default_rng(seed)
    spread = decay ** np.arange(width)
    vectors = np.float32(scale * (offset + rng.standard_t(2, (ads, width)) * spread))
    quantised, rows = QuantisedVectors.of(vectors), rng.permutation(ads)
    # An ad's own vector lines up with all that quantisation has left out of it.
    for query in (*np.float32(rng.normal(size=(3, width))), vectors[0], 0 * vectors[0]):
        assert (quantised.upper_bounds(rows, query) >= vectors[rows] @ query).all()


def test_upper_bounds_rule_out_most_ads_of_a_trained_model(in_process, seekers):
    segment = in_process.opened[0][1].segment
    for query in in_process.queries(seekers[:20]):
        threshold = np.quantile(segment.vectors @ query.vector, 0.95)
        bounds = segment.quantised.upper_bounds(np.arange(len(segment)), query.vector)
        assert (bounds >= threshold).mean() < 0.2


def test_a_vector_that_is_not_finite_is_refused():
    vectors = np.ones((5, 16), np.float32)
    vectors[3, 2] = np.nan
    with pytest.raises(FailedPreconditionError, match="not finite"):
        QuantisedVectors.of(vectors)
