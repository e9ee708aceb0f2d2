"""The device's filter and scan are held to the Numba ones."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from muse_jobs.index.encoder import Encoder
from muse_jobs.index.filters import least_cosine
from muse_jobs.index.query import CANDIDATES, QueryFilter
from muse_jobs.index.routing import Coverage, RegionMap
from muse_jobs.index.searcher import Searcher
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.schema.table import Table
from muse_training.batch.device import scan, tiles
from muse_training.batch.device.ranker import DeviceRanker, Rules
from muse_training.batch.device_inputs import Layout
from muse_training.datasets.open_ads import open_on

DAY = 20_500


@pytest.fixture(scope="module")
def encoder(model):
    return Encoder.of(model, EmbeddedRuntime(model))


def both_scans(encoder, ads, seekers, filters, radius_km, at, device, depth=CANDIDATES, **options):
    """For each seeker, the scores by ad id: from the device, and from the usual search."""
    table = Table.from_frame(ads)
    segment, region_map = encoder.index(table), RegionMap([Coverage.of("all", table)], radius_km)
    queries = encoder.queries(Table.from_frame(seekers), filters, [at] * len(seekers))
    layout = Layout(
        np.array(sorted(map(str.encode, open_on(at, ads)["ad_id"]))), region_map, "muse0"
    )
    rules = Rules(least_cosine(radius_km), at, np.zeros(depth, np.float32), None)
    ranker = DeviceRanker(layout.ads([segment]), rules, device, **options)
    ranked = ranker.rank(layout.seekers(queries, encoder.featuriser), depth)
    placed = [replace(region_map.placed(query), depth=depth) for query in queries]
    return (
        [
            dict(zip(layout.ad_ids[rows[:length]], scores, strict=False))
            for rows, scores, length, _ in zip(*ranked, strict=True)
        ],
        [
            dict(zip(segment.ad_ids(rows), scores, strict=True))
            for _, rows, scores in Searcher(segment, radius_km).search(placed)
        ],
    )


def scattered(rng, count):
    """Round a town, a pole and the date line. Some share a spot, and some have none."""
    centres = np.array([(45.0, 4.0), (89.8, 0.0), (-17.0, 180.0)])
    regions = rng.integers(3, size=count)
    places = centres[regions] + rng.normal(0, 0.5, (count, 2)) * (rng.random((count, 1)) < 0.9)
    places[rng.random(count) < 0.15] = np.nan
    columns = {"latitude": places[:, 0].clip(max=90), "longitude": (places[:, 1] + 180) % 360 - 180}
    return pl.DataFrame(columns).fill_nan(None), regions


@pytest.mark.parametrize("seed", range(12))
def test_the_same_ads_are_eligible(encoder, device, monkeypatch, seed):
    monkeypatch.setattr(tiles, "_ADS_PER_TILE", 8)
    monkeypatch.setattr(scan, "_SEEKERS_PER_BLOCK", 4)
    rng, count = np.random.default_rng(seed), 300
    radius_km, at = (None, 0.001, 25, 60, 3_000, 30_000)[seed % 6], (DAY, None)[seed % 5 == 4]
    places, regions = scattered(rng, count)

    def unknown_at_times(values):
        return pl.Series([None if rng.random() < 0.2 else each for each in values.tolist()])

    ads = places.with_columns(
        ad_id=pl.Series([f"é{number}" for number in rng.permutation(count)]),
        region=unknown_at_times(np.array([*"ABCa"])[regions]).replace(
            "C", "C" if seed % 2 else None
        ),
        remote=unknown_at_times(rng.random(count) < 0.1),
        opens=unknown_at_times(DAY + rng.integers(-3, 2, count)).cast(pl.Date),
        closes=unknown_at_times(DAY + rng.integers(-1, 3, count)).cast(pl.Date),
    )
    seekers = scattered(rng, 40)[0]
    excluded = (rng.integers(2 * count, size=rng.integers(3) * 40) for _ in range(len(seekers)))
    filters = [QueryFilter(excluded_ad_ids=tuple(f"é{n}" for n in own)) for own in excluded]
    found, expected = both_scans(encoder, ads, seekers, filters, radius_km, at, device)
    assert [*map(set, found)] == [*map(set, expected)]
    assert len({*map(len, found)}) > 3


@pytest.mark.parametrize(("depth", "memory"), [(CANDIDATES, None), (20, None), (20, 1)])
def test_the_same_ads_are_best(encoder, open_ads, seekers, device, depth, memory):
    """At a small depth, groups of columns are passed over. With no memory, a block is a seeker."""
    given = open_ads, seekers[:30], [QueryFilter()] * 30, 150, None, device, depth
    found, expected = both_scans(encoder, *given, memory=memory)
    assert [*map(len, found)] == [*map(len, expected)]
    assert depth in map(len, found)
    for own, usual in zip(found, expected, strict=True):
        assert [*own.values()] == pytest.approx(sorted(usual.values(), reverse=True), abs=1e-4)
        assert len(own.keys() - usual.keys()) <= 1


@pytest.mark.parametrize(("count", "depth"), [(1, CANDIDATES), (1_501, CANDIDATES), (1_501, 20)])
def test_identical_ads_tie_and_the_lowest_ids_stay(
    encoder, open_ads, seekers, device, count, depth
):
    ids = [f"copy-{number:04d}" for number in range(count)]
    copies = open_ads[[0] * count].with_columns(ad_id=pl.Series(ids[::-1]))
    found, _ = both_scans(
        encoder, copies, seekers[:3], [QueryFilter()] * 3, None, None, device, depth
    )
    assert len(set(found[2].values())) == 1
    assert [each.decode() for each in found[2]] == ids[:depth]


def test_scores_sort_by_value_and_then_by_their_ties(device):
    scores = torch.tensor([[-np.inf, -2.5, 0.0, -1e-30, -0.0, 3.0, -2.5, 1e-30]], device=device)
    ties = torch.tensor([0, 7, 5, 1, 4, 6, 2, 3], device=device)
    assert scan.best_first(scores, ties, 8).tolist() == [[5, 7, 4, 2, 3, 6, 1, 0]]


def test_a_block_reads_only_the_tiles_near_it():
    north = np.radians(np.random.default_rng(0).uniform(40, 50, 50_000))
    positions = np.stack([np.cos(north), 0 * north, np.sin(north)], axis=1)
    laid, seeker = tiles.Tiles.of(positions, least_cosine(50)), positions[:1]
    read, near = laid.in_reach(seeker)[laid.of_ads], positions @ seeker[0] >= least_cosine(50)
    assert read[near].all()
    assert read.sum() < 2 * near.sum()
