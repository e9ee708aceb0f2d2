"""Reasons, from the records of a request to the message, against an independent oracle."""

from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from muse_jobs import Ad, Reasons, Seeker
from muse_jobs.index.query import QueryFilter
from muse_jobs.ranking.reasons import Explainer
from muse_jobs.schema.messages import read_ad, read_seeker
from muse_jobs.schema.table import Table
from muse_training.evaluation.systems import SomeFacets
from tests.reasons_oracle import assert_true_of

# The model knows few of these words, and float32 cannot tell some of these numbers apart.
WORDS = st.sampled_from(
    ["permanent", "PER MANENT", "temporary", "B", "b", "C", "rare", "é🙂", "E🙂"]
)
LISTS = st.lists(WORDS, max_size=4) | st.just([f"item {number}" for number in range(80)])
WAGES = st.sampled_from([0.0, 12.3, 12.300000001, 9_999_999.9, 10_000_000.0]) | st.floats(0, 50)
PLACES = st.one_of(
    st.just({}),
    st.just({"latitude": 44.2, "longitude": -0.3}),
    st.fixed_dictionaries({"latitude": st.floats(44, 45), "longitude": st.floats(-1, 0)}),
    st.fixed_dictionaries({"latitude": st.floats(-90, 90), "longitude": st.floats(-180, 180)}),
)


def records(**own):
    fields = {"skills": LISTS, "licences": LISTS, "wage": WAGES} | own
    optional = {name: values | values | st.none() for name, values in fields.items()}
    return st.builds(dict.__or__, PLACES, st.fixed_dictionaries(optional))


SEEKERS = records(contracts=LISTS, max_distance_km=st.floats(0, 100) | st.floats(0, 40_000))
ADS = records(contract=WORDS, remote=st.booleans())
SAME_PLACE = {"latitude": 48.8566, "longitude": 2.3522}


@pytest.fixture(scope="module")
def explainer(in_process, model):
    return Explainer(in_process.encoder, model.card.facets)


@settings(max_examples=150)
@given(pairs=st.lists(st.tuples(SEEKERS, ADS), min_size=1, max_size=4), coded=st.booleans())
@example(pairs=[(SAME_PLACE | {"max_distance_km": 0.0}, SAME_PLACE)], coded=False)
@example(pairs=[({"wage": 12.300000001}, {"wage": 12.3})], coded=False)
def test_every_reason_is_true_of_the_pair_and_the_shares_sum_to_the_score(
    explainer, open_ads, pairs, coded
):
    encoder = explainer.encoder
    occupation = open_ads["occupation"].drop_nulls()[0] if coded else None
    seekers = Table.from_rows(
        [read_seeker(Seeker(**s, occupation=occupation), "") for s, _ in pairs]
    )
    ads = Table.from_rows([read_ad(Ad(**ad, occupation=occupation), "") for _, ad in pairs])
    queries = encoder.queries(seekers, [QueryFilter()] * len(pairs), [None] * len(pairs))
    vectors = np.stack([query.vector for query in queries])
    ad_vectors = encoder.embed_ads(encoder.featuriser.featurise(ads, "ad")).vectors
    for row, explained in enumerate(explainer.explain(seekers, vectors, ads)):
        reasons = Reasons(**asdict(explained))
        assert_true_of(reasons, *pairs[row])
        assert sum(reasons.facet_scores.values()) == pytest.approx(reasons.first_tier_score)
        assert reasons.first_tier_score == pytest.approx(vectors[row] @ ad_vectors[row], abs=1e-3)


def test_a_facets_share_is_the_score_of_a_search_on_that_facet_alone(
    explainer, in_process, model, seekers, open_ads
):
    facets, rows = model.card.facets, {ad_id: row for row, ad_id in enumerate(open_ads["ad_id"])}
    (query,) = in_process.queries(seekers[0])
    for facet in ("skills", "geography", "general"):
        alone = SomeFacets(np.repeat([name == facet for name in facets], list(facets.values())))
        (found,) = in_process.matches(seekers[0], alone, 5)
        ads = Table.from_frame(open_ads[[rows[ad_id.decode()] for ad_id in found.ad_ids]])
        asked = Table.from_frame(seekers[[0] * 5])
        reasons = explainer.explain(asked, np.tile(query.vector, (5, 1)), ads)
        shares = [each.facet_scores[facet] for each in reasons]
        assert shares == pytest.approx(found.scores.tolist(), abs=1e-4)
