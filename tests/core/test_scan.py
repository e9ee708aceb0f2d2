"""The scan skips most ads, and still finds what scoring every eligible ad finds."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from muse_jobs.index.filters import NO_CONDITIONS, FilterColumns
from muse_jobs.index.ordering import likeness_order
from muse_jobs.index.quantisation import QuantisedVectors
from muse_jobs.index.query import QueryFilter
from muse_jobs.index.scan import scan
from muse_jobs.index.searcher import NO_SCORES, Searcher
from muse_jobs.numeric.intrinsics import ROWS, WIDTH, bits_at_least, lowest_bit, multiply_rows
from muse_jobs.numeric.kernels import kernel
from muse_jobs.ranking.retrieval import Search, retrieve
from muse_jobs.schema.table import Table

FILTERS = [
    QueryFilter(),
    QueryFilter(max_distance_km=80.0),
    QueryFilter(min_wage=9.0),
    QueryFilter(remote=True),
    QueryFilter(excluded_ad_ids=(*map(str, range(0, 900, 2)), "1" * 40)),
]


@pytest.fixture(scope="module")
def template(in_process, seekers):
    return in_process.opened[0][1].segment, in_process.queries(seekers.drop_nulls("latitude")[0])[0]


def searcher_of(template, vectors, rng):
    """Its ads lie around the template's seeker. A search reads only these parts of a segment."""
    segment, query = template
    x, y, z = query.position
    latitude, longitude = np.degrees([np.arcsin(z), np.arctan2(y, x)])
    ads = pl.DataFrame(
        {
            "ad_id": rng.permutation(len(vectors)).astype(str),
            "latitude": latitude + rng.normal(size=len(vectors)),
            "longitude": longitude + rng.normal(size=len(vectors)),
            "wage": rng.integers(10, size=len(vectors)),
            "remote": rng.random(len(vectors)) < 0.02,
            "closes": rng.integers(10, size=len(vectors)),
        }
    )
    columns, quantised = FilterColumns.of(Table.from_frame(ads)), QuantisedVectors.of(vectors)
    segment = replace(segment, vectors=vectors, quantised=quantised, filter_columns=columns)
    return Searcher(segment, 150.0, alive=rng.random(len(vectors)) < 0.9)


@given(
    seed=st.integers(0, 1_000),
    sizes=st.lists(st.sampled_from([1, 16, 17, 300, 2_000]), min_size=1, max_size=3),
    width=st.sampled_from([3, 64, 128]),
    noise=st.sampled_from([0.0, 0.05, 1.0]),
    scale=st.sampled_from([0.0, 1e-4, 1.0, 1e3]),
    offset=st.sampled_from([0.0, 50.0]),
    depth=st.sampled_from([1, 40, 1_000]),
    filters=st.sampled_from(FILTERS),
    is_ordered=st.booleans(),
)
def test_shards_that_share_a_threshold_find_the_best_of_all_their_ads(
    template, seed, sizes, width, noise, scale, offset, depth, filters, is_ordered
):
    rng = np.random.default_rng(seed)
    kinds, shards = rng.standard_t(2, (12, width)), []
    for size in sizes:
        vectors = rng.choice(kinds, size) + noise * rng.normal(size=(size, width))
        vectors = np.float32(scale * (offset + vectors))
        order = likeness_order(vectors)
        assert sorted(order) == list(range(size))
        shards.append(searcher_of(template, vectors[order] if is_ordered else vectors, rng))
    for vector in np.float32([kinds[0], -kinds[1], rng.normal(size=width), np.zeros(width)]):
        query = replace(template[1], vector=vector, depth=depth, filters=filters, at=2)
        everything = [score for shard in shards for score in shard.all_scored(query).scores]
        (parts,) = retrieve([Search(query, shards)])
        found = [score for hits in parts for score in hits.scores]
        assert sorted(found)[-depth:] == sorted(everything)[-depth:]
        for hits in parts:
            (shard,) = (each for each in shards if each.segment is hits.segment)
            assert set(hits.rows) <= set(shard.eligible(query))


def test_most_of_a_trained_models_ads_are_never_read(in_process, data, seekers):
    segment = in_process.encoder.index(Table.from_frame(pl.read_parquet(data / "ads.parquet")))
    parts = segment.vectors, segment.quantised.for_kernels, segment.filter_columns.for_kernels
    scans = [
        scan(*parts, np.empty(0, bool), query.vector, NO_CONDITIONS, 10, NO_SCORES)
        for query in in_process.queries(seekers[:30])
    ]
    assert np.mean([each.codes_read for each in scans]) < 0.5 * len(segment)
    assert np.mean([each.vectors_read for each in scans]) < 0.05 * len(segment)


@kernel()
def compiled_products(codes, weights, spreads, out):
    multiply_rows(codes, 3, weights, out)
    bits = bits_at_least(out, 0.5, spreads, 1, 2.0, 7.0)
    return bits, lowest_bit(bits | 1 << ROWS)


@pytest.mark.parametrize("is_extreme", [False, True])
def test_vector_instructions_give_numpys_products(is_extreme):
    rng = np.random.default_rng(0)
    codes = rng.integers(-127, 128, (ROWS + 3, WIDTH), np.int8)
    weights = rng.integers(-32_767, 32_768, WIDTH, np.int16)
    if is_extreme:
        codes[:], weights[:] = -127, 32_767
    found, expected = np.zeros((2, ROWS), np.int32)
    spreads = rng.normal(0, 1e7, ROWS + 1).astype(np.float32)
    compiled = compiled_products(codes, weights, spreads, found)
    assert compiled == compiled_products.__wrapped__(codes, weights, spreads, expected)
    assert found.tolist() == expected.tolist()
