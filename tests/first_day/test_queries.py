"""Typed queries, through the recommender that serves."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muse_jobs import InvalidInputError
from muse_jobs.index.query import QueryFilter
from muse_jobs.ranking.rankers import BY_DATE, BY_DISTANCE
from muse_jobs.recommender import Recommender
from muse_training import api
from tests.first_day import market
from tests.first_day.asking import found, matches, read

BAKERS = {"baker-lyon", "baker-rich"}


@pytest.fixture(scope="module")
def coding(coding_model):
    return Recommender.of_ads(market.ads(), coding_model)


@pytest.fixture(params=["plain", "coding"])
def board(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    "text",
    [
        "boulanger Lyon",
        "LYON, Boulangères",
        "boulenger lyon",
        "je cherche un emploi de boulanger près de Lyon",
        "boulanger 69001",
        "boulanger Villeurbane",
        "baker in Lyon",
        "Bäckerin Lyon",
        "boulanger motivé Lyon",
    ],
)
def test_a_trade_and_a_town_find_its_ads_nearest_first(board, text):
    ads = found(board, text)
    assert set(ads[:2]) == BAKERS
    assert set(ads[2:]) == {"baker-vienne", "seller"}


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("serveuse", "waiter"),
        ("CACES 3", "forklift-3"),
        ("caces3", "forklift-3"),
        ("cariste CACES 1", "forklift-1"),
        ("Kubernetes", "admin"),
        ("c++", "web"),
        ("Fournil Rose", "baker-lyon"),
        ("vendeur Orange", "seller-orange"),
        ("aide maçon", "mason"),
        ("maçon à Mâcon", "mason-macon"),
        ("sens du contact", "seller"),
    ],
)
def test_words_find_titles_employers_and_texts(board, text, first):
    assert found(board, text)[0] == first


@pytest.mark.parametrize("text", ["astronaute", "qsdfgh Lyon", "???", "emploi", "c#", "*", "OR"])
def test_a_query_that_fits_nothing_finds_nothing(board, text):
    assert found(board, text) == []


def test_a_taxonomy_finds_an_ad_that_has_none_of_the_words(coding_model):
    ad = {"ad_id": "coded", "title": "Tourier", "occupation": "urn:job:baker"}
    board = Recommender.of_ads(pl.DataFrame([ad, {"ad_id": "b", "title": "Maçon"}]), coding_model)
    assert found(board, "boulangère") == ["coded"]
    assert read(board, "boulangère").understood.occupation.occupation == "urn:job:baker"


def test_a_word_that_training_never_saw_finds_its_ad_and_is_not_corrected_away(plain_model):
    ads = pl.DataFrame({"ad_id": ["new", "old"], "title": ["Carista", "Terraform"]})
    assert found(Recommender.of_ads(ads, plain_model), "terraform") == ["old"]
    ads = ads.with_columns(title=pl.Series(["Vendeur", "Vendour"]))
    assert found(Recommender.of_ads(ads, plain_model), "vendour") == ["old", "new"]


@pytest.mark.parametrize(
    ("text", "filters", "ads"),
    [
        ("boulanger CDD", {"contracts": ("CDD",)}, {"baker-vienne"}),
        ("boulanger fixed-term", {"contracts": ("CDD",)}, {"baker-vienne"}),
        ("boulanger pas de CDI", {"contracts": ("MIS", "CDD")}, {"baker-vienne"}),
        ("boulanger mi-temps", {"full_time": False}, {"baker-paris"}),
        ("20h Lyon", {"full_time": False}, {"waiter"}),
        ("boulanger 35h30 CDD", {"full_time": True, "contracts": ("CDD",)}, {"baker-vienne"}),
        ("Pain Doré 18,50 €/h", {"min_wage": 18.5}, {"baker-rich"}),
        ("serveur 38000 euros par an", {}, {"waiter"}),  # It is no postcode of Grenoble.
        ("serveur $38,000", {}, {"waiter"}),
        ("serveur sauf Grenoble", {}, {"waiter"}),
        ("télétravail", {"remote": True}, {"admin"}),
        ("linux sans télétravail", {"remote": False}, set()),
        ("développeur web sans expérience", {"max_experience_months": 0}, set()),
        ("infirmier sans diplôme", {"max_education": 2}, set()),
        ("serveur saisonnier", {}, {"waiter"}),  # No ad has that contract, so it is only a wish.
    ],
)
def test_conditions_become_filters(board, text, filters, ads):
    assert read(board, text).understood.filters == QueryFilter(**filters)
    assert set(found(board, text)) == ads


def test_a_trade_keeps_a_word_that_is_also_a_contract(plain):
    assert read(plain, "stage manager").understood.words == "stage manager"
    assert read(plain, "remote sensing").understood.filters == QueryFilter()


def test_each_part_can_be_undone_by_its_text(plain):
    text = "boulanger à Lyon, 7,5 km, CDI"
    understood = read(plain, text).understood
    assert (understood.place.name, understood.radius_km) == ("Lyon", 7.5)
    parts = dict(understood.parts)
    assert parts == {"place": "à Lyon", "max_distance_km": "7,5 km", "contracts": "CDI"}
    assert read(plain, text.replace(parts["place"], "")).understood.place is None
    assert read(plain, text.replace("CDI", '"CDI"')).understood.filters == QueryFilter()


def test_an_explicit_filter_wins(coding):
    explicit = {"contracts": ("CDD",), "max_distance_km": 40}
    understood = read(coding, "boulanger Lyon 5 km CDI", **explicit).understood
    assert (understood.filters, understood.radius_km) == (QueryFilter(), 40)
    assert found(coding, "boulanger Lyon 5 km CDI", **explicit) == ["baker-vienne"]
    assert found(coding, "boulanger Lyon", regions=("north",)) == ["baker-paris"]
    assert found(coding, "boulanger", occupations=("urn:job:waiter",)) == ["waiter"]


def test_the_query_says_what_is_wanted_and_the_profile_orders_it(board):
    waiter = {"title": "Serveur", "latitude": 45.76, "longitude": 4.84}
    assert set(found(board, "boulanger", waiter)[:2]) == BAKERS
    assert found(board, "boulanger", waiter | {"latitude": 45.52})[0] == "baker-vienne"
    assert found(board, "boulanger Lyon", {"wage": 18})[:2] == ["baker-rich", "baker-lyon"]
    nearby = waiter | {"latitude": 45.64}
    assert found(board, "boulanger", nearby | {"contracts": ["CDD"]})[0] == "baker-vienne"
    assert found(board, "boulanger", nearby | {"contracts": ["CDI"]})[0] in BAKERS
    assert found(board, "boulanger Paris", waiter) == ["baker-paris"]
    assert found(board, "jobs near me", waiter)[0] == "waiter"
    for title, ad in (("Caissier", "cashier-orange"), ("Vendeur", "seller-orange")):
        assert found(board, "Orange", {"title": title})[0] == ad


@pytest.mark.parametrize(
    "text",
    [
        "boulanger à Xyzville",
        "baker near xyzton",
        "cariste St Truc",
        "maçon 99999",
        "nurse SW1A 1AA",
    ],
)
def test_an_unknown_place_is_refused_by_name(board, text):
    with pytest.raises(InvalidInputError, match=f"place '.*{text.split()[-1]}'"):
        read(board, text)


@pytest.mark.parametrize(
    ("text", "latitude"),
    [
        ("cariste St Priest", 45.70),
        ("cariste Saint-Priest 07000", 44.72),
        ("infirmier Saint-Denis", 48.94),  # The smaller of the two, but ads lie near it.
        ("infirmier Saint-Denis 974", -20.88),
        ("infirmier Saint-Denis, La Réunion", -20.88),
        ("vendeur au Mans", 48.00),
        ("vendeur Sens", 48.20),
        ("vendeur à Orange", 44.14),
        ("vendeur Berlin", 52.52),
    ],
)
def test_namesakes_are_settled(plain, text, latitude):
    assert read(plain, text).understood.place.latitude == pytest.approx(latitude, abs=0.01)


def test_an_area_has_its_own_radius(plain):
    assert set(found(plain, "vendeur Isère")) >= {"seller-orange"}
    assert "baker-paris" not in found(plain, "boulanger Isère")


def test_orders_by_date_and_by_distance(plain):
    assert found(replace(plain, ranker=BY_DATE), "boulanger Lyon")[0] == "baker-vienne"
    nearest = found(replace(plain, ranker=BY_DISTANCE), "boulanger Vienne 900 km")
    assert (nearest[0], nearest[-2:]) == ("baker-vienne", ["seller", "baker-paris"])


_PIECES = """boulanger Lyon à près de saint 69001 974 3 km CDI pas sans " ( ) * : \\ ^ ~ - AND
    ß ﷺ İ ́ 日本語 🍞 ½ ٣ 99999 l' C++ 0 h""".split()  # noqa: SIM905


@settings(max_examples=300)
@given(st.lists(st.sampled_from(_PIECES) | st.text(max_size=3), max_size=8), st.sampled_from(" -"))
def test_any_text_gets_an_answer_or_a_clear_refusal(coding, pieces, separator):
    try:
        answer = matches(coding, separator.join(pieces))
    except InvalidInputError as error:
        assert str(error).startswith("query ")
    else:
        assert np.isfinite(answer.scores).all()


def test_a_batch_job_reads_queries_and_places(plain_model):
    seekers = pl.DataFrame(
        [
            {"seeker_id": "typed", "query": "serveuse Lyon"},
            {"seeker_id": "both", "query": "boulanger", "place": "Paris"},
            {"seeker_id": "profile", "title": "Maçon", "place": "71000"},
            {"seeker_id": "lost", "query": "boulanger à Xyzville"},
        ],
        infer_schema_length=None,
    )
    best = api.recommend(plain_model.folder, seekers, market.ads(), top=1, at="any")
    assert best["seeker_id", "ad_id"].rows() == [
        ("typed", "waiter"),
        ("both", "baker-paris"),
        ("profile", "mason-macon"),
    ]
