"""Copies of one job take one place in a list."""

import polars as pl
import pytest

from muse_jobs.recommender import Recommender
from tests.first_day import market
from tests.first_day.asking import found, matches


def test_copies_take_one_place_and_others_stay_apart(plain):
    answer = matches(plain, "couvreur Lyon")
    copies = dict(zip(map(bytes.decode, answer.ad_ids), answer.copies.tolist(), strict=True))
    assert (copies.pop("roofer-own"), copies.pop("roofer-vienne")) == (0, 0)
    assert [*copies.values()] == [2]
    assert len(found(plain, "couvreur Lyon", folds=False)) == 5


@pytest.mark.parametrize(
    "change",
    [
        {"text": "Pose de tuiles."},
        {"text": " ".join(reversed(market.LONG_TEXT.split()))},
        {"title": "Chef couvreur"},
        {"wage": 15.0},
    ],
)
def test_ads_that_differ_or_say_too_little_are_no_copies(plain_model, change):
    ad = {"ad_id": "a", "title": "Couvreur", "place": "Lyon", "text": market.LONG_TEXT}
    first = ad | change if change.get("text") == "Pose de tuiles." else ad
    ads = pl.DataFrame([first, ad | change | {"ad_id": "b"}])
    assert len(found(Recommender.of_ads(ads, plain_model), "couvreur")) == 2


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"place": "Lyon", "employer": "Environment Agency"}, {"employer": "Licensing Agency"}),
        ({"text": f"{market.LONG_TEXT} À Leeds."}, {"text": f"{market.LONG_TEXT} Dans le Kent."}),
    ],
)
def test_other_employers_and_towns_that_only_the_text_names_stay_apart(plain_model, one, other):
    ad = {"ad_id": "a", "title": "Couvreur", "text": market.LONG_TEXT} | one
    ads = pl.DataFrame([ad, ad | other | {"ad_id": "b"}])
    assert len(found(Recommender.of_ads(ads, plain_model), "couvreur")) == 2


def test_a_flood_of_copies_does_not_hide_the_other_jobs(plain_model):
    ad = {"title": "Couvreur", "place": "Lyon", "text": market.LONG_TEXT}
    flood = [ad | {"ad_id": f"copy-{number}"} for number in range(1_200)]
    ads = pl.DataFrame([*flood, ad | {"ad_id": "other", "place": "Vienne"}])
    assert found(Recommender.of_ads(ads, plain_model), "couvreur Lyon") == ["copy-0", "other"]
