import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from muse_jobs.features.geography import distance_km
from muse_jobs.features.history import MAX_PAST_ADS
from muse_jobs.schema.columns import day_from_number
from muse_training.datasets.pairs import Pairs, histories_before
from muse_training.models.muse import Tower
from muse_training.train import losses
from muse_training.train.listwise_examples import (
    index_training_set,
    listwise_examples,
    pair_queries,
    rank_strata,
)
from muse_training.train.negative_sampling import (
    SamplingWeights,
    batches_by_time,
    farther_than_the_match,
    popularity_weights,
    sample_negatives,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def pairs(training_set, rng):
    return training_set.pairs[
        batches_by_time(training_set.pairs, training_set.folds.first_tier, 40, rng)[0]
    ]


def kilometres(training_set, seekers, ads):
    cosines = (
        training_set.seekers.dense["position"][seekers] * training_set.filter_columns.positions[ads]
    )
    return distance_km(cosines.sum(axis=1))


def evenly(training_set):
    return SamplingWeights(training_set.filter_columns, np.ones(len(training_set.ads)))


def test_an_epoch_visits_every_pair_once(training_set, rng):
    batches = batches_by_time(training_set.pairs, training_set.folds.first_tier, 100, rng)
    assert sorted(np.concatenate(batches)) == training_set.folds.first_tier.tolist()


def test_negatives_were_open_that_week_in_reach_and_not_the_seekers_own(training_set, pairs, rng):
    negatives = sample_negatives(training_set, pairs, 2_000, evenly(training_set), rng)
    rows, columns = negatives.allowed.nonzero()
    ads, seekers, filter_columns = (
        negatives.ads[columns],
        pairs.seekers[rows],
        training_set.filter_columns,
    )
    assert 1_000 < len(ads) < negatives.allowed.size / 2
    mondays = np.array([day - day_from_number(int(day)).weekday() for day in pairs.days])[rows]
    assert (
        (filter_columns.opens[ads] <= mondays + 6) & (filter_columns.closes[ads] >= mondays)
    ).all()
    assert not (
        (kilometres(training_set, seekers, ads) > training_set.radius_km)
        & ~filter_columns.remote[ads]
    ).any()
    assert not training_set.matched[seekers, ads].any()


def test_an_ad_with_only_a_region_is_a_negative_where_it_is_eligible(training_set, trained, rng):
    rows = training_set.folds.first_tier[:60]
    segment = index_training_set(Tower(trained.muse, "ad").embed, training_set)
    queries = pair_queries(Tower(trained.muse, "seeker").embed, training_set, segment, rows, rng)
    pairs = replace(training_set.pairs[rows], days=np.full(len(rows), np.nan))
    negatives = sample_negatives(
        training_set, pairs, len(training_set.ads), evenly(training_set), rng
    )
    placeless = training_set.filter_columns.placeless
    for query, seeker, allowed in zip(queries, pairs.seekers, negatives.allowed, strict=True):
        eligible = training_set.filter_columns.eligible(
            replace(query, at=None), training_set.radius_km
        )
        expected = np.setdiff1d(eligible[placeless[eligible]], training_set.ads_of(seeker))
        assert np.array_equal(np.flatnonzero(allowed & placeless), expected)
    assert 0 < negatives.allowed[:, placeless].mean() < 0.9


def test_geographys_negatives_are_farther_than_the_match(training_set, pairs, rng):
    negatives = sample_negatives(training_set, pairs, 2_000, evenly(training_set), rng)
    rows, columns = farther_than_the_match(training_set, pairs, negatives).nonzero()
    assert 0 < len(rows) < negatives.allowed.sum()
    to_match = kilometres(training_set, pairs.seekers[rows], pairs.ads[rows])
    assert (kilometres(training_set, pairs.seekers[rows], negatives.ads[columns]) > to_match).all()


@pytest.mark.parametrize("size", [1_000, 100], ids=["dense", "sparse"])
def test_the_logq_correction_undoes_sampling_by_popularity(training_set, pairs, rng, size):
    weights = popularity_weights(training_set, training_set.folds.first_tier)
    draw = SamplingWeights(training_set.filter_columns, weights)
    everything = sample_negatives(training_set, pairs, len(training_set.ads), draw, rng)
    samples = [
        sample_negatives(training_set, pairs, size, draw, rng) for _ in range(10_000 // size)
    ]
    drawn = np.concatenate([each.ads for each in samples])
    assert np.isin(drawn, everything.ads).all() and len(drawn) == pytest.approx(10_000, rel=0.1)
    assert weights[drawn].mean() > 1.3 * weights[everything.ads].mean()
    stood_for = np.mean([np.exp(-each.log_q).sum() for each in samples])
    assert stood_for == pytest.approx(len(everything.ads), rel=0.05)
    weighted = [np.average(weights[each.ads], weights=np.exp(-each.log_q)) for each in samples]
    assert np.mean(weighted) == pytest.approx(weights[everything.ads].mean(), rel=0.05)


def test_the_tiers_learn_from_different_pairs_in_order_of_date(training_set):
    first, second, validation = (
        training_set.pairs.days[rows] for rows in vars(training_set.folds).values()
    )
    assert len(first) + len(second) + len(validation) == len(training_set.pairs)
    assert first.max() < second.min() and second.max() < validation.min()


def test_a_sample_keeps_both_kinds_of_pair(training_set, rng):
    every, hired = np.arange(len(training_set.pairs)), training_set.pairs.hired
    assert hired[training_set.sample(every, 100, rng)].sum() == 50
    assert hired[training_set.sample(every, 3 * hired.sum(), rng)].sum() == hired.sum()


def test_a_rerankers_negatives_are_the_seekers_own_candidates(trained, training_set, rng):
    segment, strata = (
        index_training_set(Tower(trained.muse, "ad").embed, training_set),
        rank_strata(50, top_heavy=True),
    )
    lists = listwise_examples(
        trained.muse, training_set, segment, training_set.folds.reranker[:60], strata, rng
    )
    assert len(lists) > 40
    for row in range(len(lists)):
        used = np.isfinite(lists.log_weights[row])
        ads, ranks = lists.ads[row, used], lists.first_ranks[row, used]
        scores = segment.vectors[ads] @ lists.seekers[row, :128]
        assert len(set(ads)) == len(ads)
        np.testing.assert_allclose(lists.first_scores[row, used], scores, atol=1e-4)
        assert (np.diff(scores[np.argsort(ranks)]) <= 1e-4).all()


@given(st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=30), min_size=1), st.booleans())
def test_a_history_holds_the_seekers_earlier_pairs_and_never_the_pair_itself(spells, dated):
    seekers = np.repeat(range(len(spells)), [len(spell) for spell in spells])
    days = np.concatenate([sorted(spell) for spell in spells]) * (1.0 if dated else np.nan)
    ads = np.arange(len(days))
    pairs = Pairs(seekers, ads, days, np.ones_like(ads))
    weights = histories_before(pairs, seekers, days, len(ads)).weights.toarray()
    for pair, history in enumerate(weights > 0):
        allowed = (seekers == seekers[pair]) & (days < days[pair] if dated else ads != pair)
        assert not (history & ~allowed).any()
        assert history.sum() == min(allowed.sum(), MAX_PAST_ADS)


def test_losses_agree_with_a_worked_case():
    case = (
        torch.tensor([2.0]),
        torch.tensor([[1.5, 3.0, 99.0]]),
        torch.tensor([[math.log(3), 0, -math.inf]]),
    )

    def softplus(value):
        return math.log1p(math.exp(value))

    assert losses.triplet(*case, margin=1).item() == pytest.approx((3 * 0.5 + 2) / 4)
    assert losses.sampled_softmax(*case).item() == pytest.approx(
        math.log(1 + 3 * math.exp(-0.5) + math.exp(1))
    )
    assert losses.binary(*case).item() == pytest.approx(
        softplus(-2) + (3 * softplus(1.5) + softplus(3)) / 4
    )
    assert losses.ranks(*case).item() == 2
    assert losses.only_hardest(*case[1:], 1).isfinite().tolist() == [[False, True, False]]
