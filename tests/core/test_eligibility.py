from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muse_jobs.features.bags import NO_TERMS
from muse_jobs.features.dense import SetVocabularies, dense_features
from muse_jobs.index.filters import FilterColumns
from muse_jobs.index.labels import Labels, encoded
from muse_jobs.index.partitioning import Partitioning
from muse_jobs.index.query import Query, QueryFilter
from muse_jobs.index.routing import Coverage, RegionMap, Router
from muse_jobs.schema.table import Table
from muse_training.datasets.training_set import geographic_order
from tests.support import far_regions, obeys, plain


def maybe(strategy):
    return st.none() | strategy


def around(latitude, longitude):
    def place(north, east):
        return {
            "latitude": min(90.0, latitude + north / 20),
            "longitude": (longitude + east / 20 + 180) % 360 - 180,
        }

    return st.builds(place, st.integers(-12, 12), st.integers(-12, 12))


LABELS = st.sampled_from(["a", "ab", "A B", "é", "E", "B"])
SOME_LABELS = st.just(()) | st.lists(LABELS | st.just("zz"), max_size=3).map(tuple)
RADII = maybe(st.sampled_from([0.5, 9.3, 31.7, 77.7, 30_000.0]))
DAYS = maybe(st.integers(1, 4))
WAGES = maybe(st.sampled_from([0.0, 11.65, 11.66]))
RULES = st.builds(
    QueryFilter,
    max_distance_km=RADII,
    regions=SOME_LABELS,
    contracts=SOME_LABELS,
    min_wage=WAGES,
    occupations=SOME_LABELS,
    excluded_ad_ids=st.lists(st.integers(0, 40).map(str), max_size=5).map(tuple),
    full_time=maybe(st.booleans()),
)
CODES = st.sampled_from(["D1102", "d1106", "D1201", "2512", "urn:a", "urn:b"])
GROUPS = {"urn:a": "D11", "urn:b": "Bakers"}
LICENCES = st.lists(st.sampled_from(["B", "b", "CACES 3", "C"]), max_size=2)
REQUIREMENTS = st.fixed_dictionaries(
    {"licences": LICENCES, "education": maybe(st.integers(2, 4))}
    | {"experience_months": maybe(st.sampled_from([0, 6.1, 24]))}
)
FIELDS = st.fixed_dictionaries(
    {"region": maybe(LABELS), "contract": maybe(LABELS), "occupation": maybe(LABELS)}
    | {"remote": maybe(st.booleans()), "wage": WAGES, "opens": DAYS, "closes": DAYS}
    | {"full_time": maybe(st.booleans()), "hours": maybe(st.sampled_from([29.5, 30.0]))}
)


def query_of(seeker, filters, at=None):
    dense = dense_features(Table.from_rows([seeker]), SetVocabularies(), {})[0]
    return Query(np.zeros(1), np.zeros((1, 1)), dense, NO_TERMS, filters=filters, at=at)


def shard_names(ads, max_ads=8):
    table = Table.from_rows(ads)
    return Partitioning.of(table, max_ads).shards_of(table)


def sharded(ads):
    groups = defaultdict(list)
    for name, ad in zip(shard_names(ads), ads, strict=True):
        groups[name].append(ad)
    tables = {name: Table.from_rows(rows) for name, rows in groups.items()}
    return {name: table.take(geographic_order(table)) for name, table in tables.items()}


def router_of(tables, radius_km):
    return Router([Coverage.of(name, table) for name, table in tables.items()], radius_km)


@settings(max_examples=400)
@given(st.data(), st.sampled_from([(46, 3), (-17, 180), (89.7, 0), (0, 0)]), RULES, RADII, DAYS)
def test_routing_and_filters_leave_exactly_the_ads_that_obey(data, centre, filters, fitted, at):
    places = st.just({}) | around(*centre) | around(*centre)
    rows = data.draw(st.lists(st.tuples(FIELDS, places), min_size=1, max_size=25))
    ads = [fields | place | {"ad_id": str(number)} for number, (fields, place) in enumerate(rows)]
    seeker = data.draw(places)
    tables, query = sharded(ads), query_of(seeker, filters, at)
    router, far = router_of(tables, fitted), far_regions(ads, seeker, fitted)
    found = {
        tables[name].texts("ad_id")[row]
        for name in router.route(query)
        for row in FilterColumns.of(tables[name]).eligible(router.region_map.placed(query), fitted)
    }
    assert found == {ad["ad_id"] for ad in ads if obeys(ad, seeker, filters, fitted, at, far)}


def sometimes(strategy, otherwise=None):
    return st.one_of(*[st.just(otherwise)] * 3, strategy)


@settings(max_examples=300)
@given(
    st.lists(st.tuples(FIELDS, REQUIREMENTS, maybe(LABELS), maybe(CODES)), min_size=1, max_size=15),
    REQUIREMENTS,
    st.builds(
        QueryFilter,
        remote=sometimes(st.booleans()),
        published_since=sometimes(st.just("1970-01-03")),
        employers=sometimes(SOME_LABELS, ()),
        excluded_employers=SOME_LABELS,
        occupation_groups=sometimes(
            st.tuples(st.sampled_from(["D", "d11", "25", "bakers", "u"])), ()
        ),
        max_experience_months=sometimes(st.just(6.1)),
        max_education=sometimes(st.just(3)),
        qualified_only=st.booleans(),
    ),
)
def test_the_filters_of_job_sites_leave_exactly_the_ads_that_obey(rows, seeker, filters):
    def passes(ad):
        employer, code = plain(ad["employer"] or ""), ad["occupation"] or ""
        group = GROUPS.get(code, code).lower()
        limits = [("experience_months", filters.max_experience_months)]
        limits += [("education", filters.max_education)]
        if filters.qualified_only:
            limits += [(name, seeker[name]) for name in ("experience_months", "education")]
        return (
            filters.remote in (None, bool(ad["remote"]))
            and (not filters.published_since or (ad["opens"] or 0) >= 2)
            and (not filters.employers or employer in map(plain, filters.employers))
            and employer not in map(plain, filters.excluded_employers)
            and all(group.startswith(each.lower()) for each in filters.occupation_groups)
            and all(None in (ad[name], most) or ad[name] <= most for name, most in limits)
            and (not filters.qualified_only or {*map(plain, ad["licences"])} <= {*held})
        )

    ads = [a | b | {"employer": employer, "occupation": code} for a, b, employer, code in rows]
    held = tuple(map(plain, seeker["licences"]))
    query = replace(query_of(seeker, filters), licences=held)
    found = FilterColumns.of(Table.from_rows(ads), GROUPS).eligible(query, None)
    assert found.tolist() == [row for row, ad in enumerate(ads) if passes(ad)]


@pytest.mark.parametrize("centre", [(46, 3), (-17, 180), (89.7, 0)])
@pytest.mark.parametrize("radius", [0.5, 9.3, 31.7, 77.7, 30_000.0])
def test_runs_of_rows_that_are_taken_or_left_whole_obey_the_radius(centre, radius):
    rng = np.random.default_rng(0)
    towns = centre + rng.uniform(-0.3, 0.3, (12, 2))
    places = rng.choice(towns, 3_000) + rng.normal(0, 0.002, (3_000, 2))
    ads = [
        {"ad_id": str(number), "remote": number % 97 == 0}
        | (
            {"latitude": min(north, 90), "longitude": (east + 180) % 360 - 180}
            if number % 89
            else {}
        )
        for number, (north, east) in enumerate(places)
    ]
    ads = [ads[row] for row in geographic_order(Table.from_rows(ads))]
    filter_columns, seeker, among = (
        FilterColumns.of(Table.from_rows(ads)),
        ads[500],
        rng.permutation(3_000),
    )
    for filters in (QueryFilter(), QueryFilter(max_distance_km=radius)):
        expected = np.array([obeys(ad, seeker, filters, radius, None) for ad in ads])
        query = query_of(seeker, filters)
        assert filter_columns.eligible(query, radius).tolist() == expected.nonzero()[0].tolist()
        assert (
            filter_columns.eligible(query, radius, among).tolist()
            == among[expected[among]].tolist()
        )


def test_remote_and_placeless_ads_do_not_cause_a_national_fan_out():
    ads = [
        {"region": region} | extra
        for region, latitude in (("north", 50.0), ("south", 43.0))
        for place in [{"latitude": latitude, "longitude": 2.0}]
        for extra in (place, place | {"remote": True}, {})
    ]
    router = router_of(sharded(ads), 50.0)
    assert [*router.route(query_of(ads[0], QueryFilter()))] == ["north", "_anywhere"]
    assert [*router.route(query_of({}, QueryFilter()))] == ["north", "_anywhere", "south"]


@pytest.mark.parametrize("released", [False, True], ids=["format 2", "format 1"])
def test_a_region_lies_where_its_ads_on_site_are(released):
    north, south = ({"latitude": latitude, "longitude": 2.0} for latitude in (50.0, 43.0))
    ads = [
        *[north | {"region": "North"}] * 20,
        south | {"region": "South"},
        south | {"region": "North", "remote": True},
        *({"region": region} for region in ("NORTH", "south", "Atlantis", None)),
    ]
    coverages = {name: Coverage.of(name, table) for name, table in sharded(ads).items()}
    for name, coverage in coverages.items() if released else ():
        coverages[name] = Coverage(**coverage.model_dump(exclude={"region_cells"}))

    def far(seeker):
        return (
            RegionMap(coverages.values(), 50.0).placed(query_of(seeker, QueryFilter())).far_regions
        )

    assert (far(north), far(south), far({})) == (("south",), ("north",), ())
    coverages["South"] |= Coverage.of("South", Table.from_rows([north | {"region": "new"}, north]))
    assert (far(north), far(south)) == (("south",), ("new", "north"))


def test_ads_keep_their_regions_when_none_has_a_place():
    assert shard_names([{"region": "north"}, {}]) == ["north", "_default"]


def test_a_large_region_is_split_evenly_even_if_its_ads_share_one_place():
    ads = [{"ad_id": str(n), "region": "city", "latitude": 48, "longitude": 2} for n in range(90)]
    assert Counter(shard_names(ads, 40)) == {"city/1": 30, "city/2": 30, "city/3": 30}


@given(*[st.lists(st.text("abé", max_size=size), max_size=40) for size in (3, 5)])
def test_labels_find_exactly_the_texts_that_they_hold(held, wanted):
    labels = Labels.of_texts(encoded(held))
    assert labels.among(wanted).tolist() == [text in wanted for text in held]
