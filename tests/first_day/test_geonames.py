"""Places and queries with no table of the user's own."""

import polars as pl
import pytest

from muse_jobs import InvalidInputError
from muse_jobs.places.frames import located
from muse_jobs.queries.parsing import parse
from muse_training.train.search_data import SearchData, gazetteer_for


def search_data(*rows):
    ads = pl.DataFrame(rows, ["title", "place", "employer"], orient="row")
    ads = ads.with_columns(ad_id=pl.int_range(pl.len()).cast(pl.String))
    gazetteer = gazetteer_for(ads)
    return SearchData.of(located(ads, lambda: gazetteer), gazetteer)


@pytest.fixture(scope="module")
def usa():
    return search_data(
        ("Cashier", "Austin", "Texas Foods"),
        ("Cook", "Dallas, TX", "Boston Scientific"),
        ("Reading Tutor", "New York, NY", None),
        ("Mobile Developer", "Remote", None),
        ("Nurse", "Portland, Maine", None),
    )


@pytest.fixture(scope="module")
def germany():
    return search_data(("Koch", "München", None), ("Softwareentwickler", "Köln", None))


@pytest.mark.parametrize(
    ("place", "latitude"),
    [
        ("Paris", 33.66),  # In Texas, since no ad is in France.
        ("Portland, OR", 45.52),
        ("Portland, ME", 43.66),
        ("Springfield, Illinois", 39.80),
        ("Springfield, MA 01103", 42.10),
        ("New York", 40.71),
    ],
)
def test_the_places_are_those_of_the_ads_country(usa, place, latitude):
    assert usa.gazetteer.find(place).latitude == pytest.approx(latitude, abs=0.02)


def test_what_geonames_lacks_is_said(usa, germany):
    assert usa.gazetteer.find("Toulouse") is None
    with pytest.raises(InvalidInputError, match=r"'75460' is not .* has no postcodes"):
        usa.gazetteer.require("75460", None, "place")
    with pytest.raises(InvalidInputError, match="the place 'Bayern'"):
        parse("Koch Bayern", germany.lexicon, germany.gazetteer, ())


@pytest.mark.parametrize(
    ("text", "words", "place"),
    [
        ("mason Austin", "mason", ("Austin", "TX")),
        ("porter Chicago", "porter", ("Chicago", "IL")),
        ("mason", "mason", None),
        ("cashier Dallas Texas", "cashier", ("Dallas", "TX")),
        ("cashier Mobile, AL", "cashier", ("Mobile", "AL")),
        ("nurse portland or", "nurse", ("Portland", "OR")),
        ("nurse Portland ME", "nurse", ("Portland", "ME")),
        ("nurse in California", "nurse", ("California", "CA")),
        ("cashier New York", "cashier", ("New York City", "NY")),
        ("reading tutor", "reading tutor", None),
        ("cook Boston Scientific", "cook boston scientific", None),
        ("nurse 10 mi Austin $25 per hour", "nurse", ("Austin", "TX")),
    ],
)
def test_a_query_tells_towns_from_words(usa, text, words, place):
    parsed = parse(text, usa.lexicon, usa.gazetteer, ())
    assert " ".join(parsed.words) == words
    assert (parsed.place and (parsed.place.name, parsed.place.region)) == place


def test_german_names_forms_and_compounds(germany):
    assert germany.gazetteer.find("München") == germany.gazetteer.find("Munich")
    assert germany.gazetteer.find("Frankfurt").latitude == pytest.approx(50.1, abs=0.1)
    parsed = parse("Köchin Berlin", germany.lexicon, germany.gazetteer, ())
    assert (parsed.words, parsed.place.name) == (["kochin"], "Berlin")
    assert germany.lexicon.compounds("entwicklerin") == ["softwareentwickler"]
