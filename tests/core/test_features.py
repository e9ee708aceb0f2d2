import math

import numpy as np
import polars as pl
import pytest

from muse_jobs.features.bags import padded, terms_of
from muse_jobs.features.columns import NUMBERS
from muse_jobs.features.geography import positions
from muse_jobs.features.history import MAX_PAST_ADS, Histories
from muse_jobs.features.pairs import PAIR_FEATURES, fit_of, pair_features
from muse_jobs.index.query import Query
from muse_jobs.index.segment import Embeddings, index_ads
from muse_jobs.ranking.preferences import Preferences
from muse_jobs.schema.columns import PastKind
from muse_jobs.schema.table import Table
from muse_training.datasets.chunks import Chunk
from muse_training.datasets.featuriser_fitting import SideInformation, fit_featuriser, fit_radius
from muse_training.settings import Settings

PARIS = {"latitude": 48.8566, "longitude": 2.3522}
LYON = {"latitude": 45.7640, "longitude": 4.8357}
CAYENNE = {"latitude": 4.92, "longitude": -52.31}
SEEKER = PARIS | {
    "occupation": "D1102",
    "other_occupations": ["K2204"],
    "skills": ["dough", "ovens"],
    "education": 3,
    "experience_months": 12,
    "contracts": ["permanent"],
    "languages": ["fr", "en"],
    "licences": ["B"],
    "wage": 12.0,
    "hours": 35.0,
    "max_distance_km": 30,
}
GOOD = PARIS | {
    "ad_id": "good",
    "title": "Boulangère C++",
    "occupation": "D1102",
    "skills": ["dough", "ovens"],
    "education": 3,
    "experience_months": 6,
    "contract": "permanent",
    "languages": ["fr"],
    "licences": ["B"],
    "wage": 12.0,
    "hours": 39.0,
}
POOR = LYON | {
    "ad_id": "poor",
    "occupation": "K2204",
    "skills": ["ovens", "mops", "floors", "bins"],
    "education": 5,
    "experience_months": 24,
    "contract": "temporary",
    "languages": ["fr", "de"],
    "licences": ["C"],
    "wage": 11.0,
    "full_time": False,
}


@pytest.fixture(scope="module")
def featuriser():
    seekers, ads = [SEEKER, CAYENNE] * 5, [GOOD, GOOD, POOR, POOR]
    sides = ([Chunk(pl.DataFrame(rows))] for rows in (seekers, ads))
    return fit_featuriser(*sides, [], Settings(), SideInformation()).featuriser


def pair(featuriser, seeker, ad):
    nothing = np.zeros((1, 1), np.float32)
    segment = index_ads(Table.from_rows([ad]), featuriser, lambda _: Embeddings(nothing, nothing))
    features = featuriser.featurise(Table.from_rows([seeker]), "seeker")
    query = Query(nothing[0], nothing, features.dense[0], terms_of(features.skills, 0))
    return query, segment, np.arange(1)


def fit(featuriser, seeker, ad):
    return {
        name: float(value[0])
        for name, value in fit_of(*pair(featuriser, seeker, ad))._asdict().items()
    }


def test_a_good_ad_meets_every_criterion_and_a_poor_one_none(featuriser):
    good, poor = fit(featuriser, SEEKER, GOOD), fit(featuriser, SEEKER, POOR)
    criteria = [name for name in good if name.endswith("_met")]
    assert len(criteria) == 11
    assert {good[name] for name in criteria} == {1}
    assert {poor[name] for name in criteria} == {-1}
    assert (good["skills_covered"], poor["skills_covered"]) == pytest.approx((1, 1 / 4))
    assert (good["other_occupation"], poor["other_occupation"]) == (0, 1)
    assert poor["nearness"] == pytest.approx(2.5 - math.log1p(391.5) / 4, abs=1e-3)


def test_what_one_side_does_not_say_is_neither_met_nor_missed(featuriser):
    blank = fit(featuriser, SEEKER, {"ad_id": "blank"})
    assert all(math.isnan(blank[name]) for name in blank if name.endswith("_met"))
    query, *part = pair(featuriser, {}, {"ad_id": "blank"})
    assert not pair_features(query, [part], PAIR_FEATURES).any()


def test_part_time_counts_where_the_hours_are_unknown(featuriser):
    ads = [{"full_time": False}, {"full_time": True}, {"ad_id": "blank"}]
    scores = [Preferences().score(*pair(featuriser, {"hours": 20.0}, ad))[0] for ad in ads]
    assert scores[0] > scores[2] > scores[1]
    assert [fit(featuriser, {"hours": 35.0}, ad)["full_time_met"] for ad in ads[:2]] == [-1, 1]


def test_occupations_share_a_domain_and_a_sector_by_their_codes(featuriser):
    found = [fit(featuriser, SEEKER, {"occupation": code}) for code in ("D1104", "D1401")]
    levels = [(each["sector_met"], each["domain_met"], each["occupation_met"]) for each in found]
    assert levels == [(1, 1, -1), (1, -1, -1)]


def test_an_unknown_number_differs_from_zero(featuriser):
    numbers = featuriser.featurise(Table.from_rows([{"wage": 0.0}, {}]), "ad").numbers
    column = list(NUMBERS).index("wage")
    assert numbers[:, [column, len(NUMBERS) + column]].tolist() == [[-4, 1], [0, 0]]


def test_an_occupation_brings_its_default_skills_and_unknown_skills_are_dropped(featuriser):
    table = Table.from_rows([{"occupation": "D1102", "skills": ["mops", "juggling"]}])
    bag = terms_of(featuriser.featurise(table, "seeker").skills, 0)
    assert [featuriser.skills.terms[term] for term in bag.ids] == ["dough", "mops", "ovens"]


def test_words_ignore_case_and_accents(featuriser):
    assert featuriser.words.terms == ["boulangere", "c++"]
    bags = featuriser.featurise(Table.from_rows([{"title": "BOULANGERE"}, {}]), "ad").words
    assert [part.tolist() for part in padded(bags)] == [[[0], [0]], [[1], [0]]]


@pytest.mark.parametrize("dropped", [[], ["title", "text", "skills", "occupation"]])
def test_fitting_gives_each_row_the_features_that_serving_would(seekers, open_ads, dropped):
    frames = [frame[:300].drop(dropped) for frame in (seekers, open_ads)]
    tables, settings = map(Table.from_frame, frames), Settings(features={"max_terms": 40})
    chunks = ([*map(Chunk, frame.iter_slices(70))] for frame in frames)
    featuriser, *fitted = fit_featuriser(*chunks, [], settings, SideInformation())
    whole = fit_featuriser(*([Chunk(frame)] for frame in frames), [], settings, SideInformation())
    assert whole.featuriser.model_dump() == featuriser.model_dump()
    assert len(featuriser.words.terms) == (0 if dropped else 40)
    for table, side, features in zip(tables, ("seeker", "ad"), fitted, strict=True):
        served = featuriser.featurise(table, side)
        np.testing.assert_equal(features.tower_inputs(), served.tower_inputs())
        assert features.dense.tobytes() == served.dense.tobytes()


def test_the_grid_lies_only_where_the_data_does(featuriser):
    assert len(featuriser.grid.points) == 3
    places = positions(np.array([4.9, 30.0, np.nan]), np.array([-52.3, -20.0, np.nan]))
    assert featuriser.grid.bags(places).sum(axis=1).tolist() == [1, 0, 0]


def test_grid_weights_fall_with_distance(training_set):
    grid = training_set.featuriser.grid
    place = grid.positions[len(grid.points) // 2]
    nearest, weights = terms_of(grid.bags(place[None]), 0)
    assert len(nearest) == grid.tau
    assert (np.diff(weights[np.argsort(-grid.positions[nearest] @ place)]) <= 1e-6).all()


def test_the_radius_holds_nearly_every_pair_or_is_unlimited():
    assert fit_radius(np.append(np.full(999, 40.0), 900)) == 50
    assert fit_radius(np.linspace(0, 3_000, 1_000)) is None
    assert fit_radius(np.full(1_000, np.nan)) is None


def test_history_halves_with_age_and_keeps_the_latest_events():
    days = np.array([1_000, 820, np.nan, *range(30)], float)
    owners = np.array([0] * 3 + [2] * 30)
    histories = Histories.of_events(
        owners, np.arange(33), days, np.full(33, PastKind.APPLICATION), (3, 33)
    )
    assert histories.weights.toarray()[0, :3] == pytest.approx([0.5, 0.25, 0.25])
    assert histories.lengths.tolist() == [3, 0, MAX_PAST_ADS]
    assert sorted(histories.weights[[2]].indices) == list(range(33 - MAX_PAST_ADS, 33))
    np.testing.assert_array_equal(histories.last_active, [1_000, np.nan, 29])
