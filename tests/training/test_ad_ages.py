"""The effect of an ad's age."""

import numpy as np
import pytest

from muse_training.train.ad_ages import AgeEffect


def market(rate_at):
    """Ads of unequal lives, some of them older than the data or still open at its end."""
    rng = np.random.default_rng(0)
    opens = rng.integers(-60, 200, 4_000).astype(np.float32)
    closes = opens + rng.integers(1, 60, len(opens))
    days = np.arange(200.0)[:, None]
    is_open = (opens <= days) & (days <= closes)
    day, ad = np.nonzero(is_open & (rng.random(is_open.shape) < rate_at(days - opens)))
    return AgeEffect.fit(day.astype(float), ad, opens, closes, since=opens)


def against_a_new_ad(effect, *ages):
    return effect.offsets(np.array([100.0]), np.array([100.0]), 100 - np.array(ages))[0]


def test_ads_that_close_early_are_not_taken_for_ads_that_fade():
    offsets = against_a_new_ad(market(lambda ages: 0.2), 5, 20, 50)
    assert offsets == pytest.approx([0, 0, 0], abs=0.12)


def test_a_fall_with_age_is_found_and_an_unknown_age_counts_as_usual():
    old, unknown = against_a_new_ad(market(lambda ages: np.where(ages < 7, 0.4, 0.04)), 30, np.nan)
    assert old == pytest.approx(np.log(0.1), abs=0.15)
    assert old < unknown < 0


def test_ads_with_no_dates_change_nothing():
    unknown = np.full(3, np.nan, np.float32)
    effect = AgeEffect.fit(np.arange(3.0), np.arange(3), unknown, unknown, since=unknown)
    assert not effect.offsets(np.arange(3.0), unknown, unknown).any()
