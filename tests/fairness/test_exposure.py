"""Congestion penalties in batch: what they change, what they leave alone, and what they achieve."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muse_jobs import InvalidInputError
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.query import QueryFilter
from muse_jobs.ranking.backend import LocalShards
from muse_jobs.ranking.exposure import NO_PENALTIES, Penalties, penalised
from muse_jobs.ranking.rankers import FirstTier
from muse_jobs.schema.columns import day_number
from muse_training.batch import seekers as reading
from muse_training.batch.exposure.evaluation import evaluate_spreads, read_evaluation_set
from muse_training.batch.exposure.hiring import deferred_acceptance
from muse_training.batch.exposure.penalties import CandidateLists, Demand
from muse_training.batch.recommend import Job
from muse_training.batch.seekers import Seekers
from muse_training.batch.workers import Pool, Request, match_table
from muse_training.cli.batch import shard
from muse_training.cli.exposure import exposure
from tests.support import TODAY, far_regions, obeys, refusal

IDS = st.text("abé", min_size=1, max_size=4).map(str.encode)


@pytest.fixture
def job(model, open_ads, in_process, monkeypatch):
    """Runs a batch job with no Ray, in several chunks."""
    monkeypatch.setattr(reading, "_SEEKERS_PER_CHUNK", 32)

    def run(work, asked, top, history=None, **options):
        request = Request(model.folder, "muse2", top, day_number(TODAY), SearchMethod.EXACT)
        pool, seekers = (
            Pool.here(request, in_process.recommender),
            Seekers.checked(asked, history, request.at, model),
        )
        return work(Job(pool, seekers, open_ads), **options)

    return run


def recommend(job, **options):
    return pl.concat(job.recommend(**options))


@pytest.fixture(scope="module")
def competitors(seekers):
    """They want the same ads."""
    return seekers.filter(pl.col("occupation") == seekers["occupation"].mode().min())[:150]


def test_penalties_halve_the_most_shown_share_keep_recall_and_fill_more_ads(model, data):
    market = read_evaluation_set(model, data, None, 3_000)
    off, on = evaluate_spreads(market, model, "muse2", [0, 0.5])
    # Exactly half is enough, and the shares are sums of floats.
    assert round(on.exposure.top_percent_share / off.exposure.top_percent_share, 12) <= 0.5
    assert on.recall >= 0.9 * off.recall > 0.3
    assert on.hires.hires > off.hires.hires > 500


def test_a_spread_of_zero_changes_nothing(job, competitors, in_process):
    plain = match_table(competitors["seeker_id"], in_process.matches(competitors))
    found = job(recommend, competitors, 10, spread=0)
    assert found.drop("score").equals(plain.drop("score"))
    np.testing.assert_allclose(found["score"], plain["score"], atol=1e-4)
    assert penalised(ranker := FirstTier(), NO_PENALTIES) is ranker


def test_everyone_keeps_their_candidates_and_an_ad_has_one_penalty(job, competitors):
    off, on = (job(recommend, competitors, 1_000, spread=spread) for spread in (0, 0.2))
    both = off.join(on, ["seeker_id", "ad_id"]).with_columns(
        penalty=pl.col("score") - pl.col("score_right")
    )
    assert len(both) == len(off) == len(on)
    by_ad = both.group_by("ad_id").agg(
        low=pl.min("penalty"), high=pl.max("penalty"), shown=(pl.col("rank") <= 10).sum()
    )
    np.testing.assert_allclose(by_ad["low"], by_ad["high"], atol=1e-4)
    assert by_ad["low"].min() == 0
    assert by_ad.top_k(5, by="shown")["low"].min() > 0.1


def test_lists_depend_on_neither_the_seekers_order_nor_their_length(job, competitors):
    short = job(recommend, competitors, 3, spread=0.2)
    long = job(recommend, competitors.reverse(), 20, spread=0.2).filter(pl.col("rank") <= 3)
    assert (
        short.drop("score")
        .sort("seeker_id", "rank")
        .equals(long.drop("score").sort("seeker_id", "rank"))
    )


def test_a_popular_ad_stays_with_the_seekers_who_want_it_most():
    rng = np.random.default_rng(0)
    ads = np.array([[0, *rng.permutation(np.arange(1, 2_000))[:49]] for _ in range(400)])
    scores = np.tile(np.linspace(0, -5, 50, dtype=np.float32), (400, 1))
    scores[:, 0] = np.linspace(3, 0, 400)
    ids = np.array([f"{ad:04}" for ad in range(2_000)], np.bytes_)
    demand, kept = Demand(ids, [CandidateLists(ads, scores)]), []
    for spread in (0, 0.2, 0.4, 0.6):
        net = scores - demand.fit_penalties(spread).penalties.of(ids)[ads]
        kept.append(np.flatnonzero((net > net[:, :1]).sum(axis=1) < 10))
    assert 400 == len(kept[0]) > len(kept[1]) > len(kept[2]) > len(kept[3]) > 0
    assert kept[2].mean() < 150


@given(st.integers(0, 1_000), st.integers(1, 300), st.sampled_from([1e-3, 1, 1e3]))
@settings(max_examples=15)
def test_the_predicted_share_is_true_for_lists_of_any_length_and_scale(seed, count, scale):
    rng = np.random.default_rng(seed)
    worths = (rng.normal(size=count) + rng.normal(size=(60, count))).astype("f4") * scale
    worths[rng.random(worths.shape) < rng.random((60, 1))] = -np.inf
    worths[:, 0] = 0
    worths = np.pad(worths, ((0, 0), (0, 11)), constant_values=-np.inf)
    ads = np.argsort(-worths, axis=1)
    lists = CandidateLists(ads.clip(max=count - 1), np.take_along_axis(worths, ads, 1))
    ids = np.array([f"{ad:03}" for ad in range(count)], np.bytes_)
    penalties, before, after, reached = Demand(ids, [lists]).fit_penalties(0.3)
    net = worths[:, :count] - penalties.of(ids)
    slots = (np.isfinite(net) & ((-net).argsort(axis=1).argsort(axis=1) < 10)).sum(axis=0)
    assert after == pytest.approx(np.sort(slots)[-max(1, count // 100) :].sum() / slots.sum())
    assert after <= before and reached == (after <= 0.7 * before)
    assert reached or count < 100


def test_a_lone_seeker_or_none_sets_no_penalty(job, seekers):
    one = partial(job, recommend, seekers[:1], 10)
    assert one(spread=0.5).equals(one())
    nobody = Demand(np.array([b"a"]), []).fit_penalties(0.5)
    assert len(nobody.penalties) == 0 and "cannot reach" in nobody.description


def test_seekers_with_no_ad_in_reach_give_empty_tables(job, seekers, in_process, monkeypatch):
    no_ads = replace(in_process.recommender, backend=LocalShards([], None))
    monkeypatch.setattr(in_process, "recommender", no_ads)
    assert job(recommend, seekers[:3], 10, spread=0.5).is_empty()
    assert job(Job.recommend_seekers, seekers[:3], 10).is_empty()


def test_the_sample_is_bounded_and_ignores_order(seekers):
    one, other = (
        pl.concat(Seekers.of_frame(frame).sample(500).read())["seeker_id"].sort()
        for frame in (seekers, seekers.reverse())
    )
    assert one.equals(other)
    assert 400 < len(one) < 600


@given(st.dictionaries(IDS, st.integers(1, 9)), st.lists(IDS))
def test_a_penalty_belongs_to_one_id_whatever_the_widths(table, asked):
    listed = sorted(table)
    penalties = Penalties(np.array(listed, np.bytes_), np.array([table[ad] for ad in listed], "f4"))
    assert penalties.of(np.array(asked, np.bytes_)).tolist() == [table.get(ad, 0) for ad in asked]


@given(st.dictionaries(st.tuples(st.integers(0, 5), st.integers(0, 3)), st.integers(1, 4)))
def test_hires_are_one_an_ad_and_one_a_seeker_and_stable(merits):
    seekers, ads = np.array(list(merits), np.int64).reshape(-1, 2).T
    worth = np.array(list(merits.values()), float)
    hired = deferred_acceptance(seekers, ads, worth)
    assert len(set(seekers[hired])) == len(set(ads[hired])) == len(hired)
    for row in set(range(len(ads))) - set(hired):
        has_better_ad = ((seekers[hired] == seekers[row]) & (hired < row)).any()
        assert has_better_ad or ((ads[hired] == ads[row]) & (worth[hired] >= worth[row])).any()


def test_an_ads_best_seekers_are_those_likeliest_to_choose_it(
    job, competitors, model, data, open_ads
):
    forward = job(recommend, competitors, 1_000, history=data)
    score = pl.col("score").cast(pl.Float64)
    chances = forward.with_columns(chance=score - score.exp().sum().over("seeker_id").log())
    found = job(Job.recommend_seekers, competitors, 3, history=data)
    assert found.columns == ["ad_id", "seeker_id", "rank", "score"]
    shown = open_ads.join(forward, "ad_id", how="semi", maintain_order="left")
    assert found["ad_id"].unique(maintain_order=True).equals(shown["ad_id"])
    expected = chances.with_columns(
        rank=pl.col("chance").rank("ordinal", descending=True).over("ad_id").cast(pl.Int64)
    ).filter(pl.col("rank") <= 3)
    assert len(found) == len(expected)
    for keys in (["ad_id", "rank"], ["ad_id", "seeker_id"]):
        both = found.join(chances if "seeker_id" in keys else expected, keys)
        assert len(both) == len(found)
        np.testing.assert_allclose(both["score"], both["chance"], atol=1e-3)


def test_no_ad_is_offered_a_seeker_who_could_not_be_offered_it(job, seekers, model, open_ads):
    asked = {row["seeker_id"]: row for row in seekers[:10].to_dicts()}
    ads = {row["ad_id"]: row for row in open_ads.to_dicts()}
    found = job(Job.recommend_seekers, seekers[:10], 10)
    assert len(found) > 1_000
    radius = model.card.radius_km
    far = {seeker: far_regions(ads.values(), row, radius) for seeker, row in asked.items()}
    for ad, seeker in found.select("ad_id", "seeker_id").iter_rows():
        assert obeys(ads[ad], asked[seeker], QueryFilter(), radius, TODAY, far[seeker])


def without_truth(data, folder):
    for table in ("seekers", "ads", "interactions"):
        (folder / f"{table}.parquet").symlink_to(data / f"{table}.parquet")
    return folder


def test_recorded_pairs_are_tried_where_there_is_no_truth(model, data, tmp_path, capsys):
    exposure(model.folder, without_truth(data, tmp_path), [0.1], max_seekers=30)
    printed = capsys.readouterr().out
    assert printed.startswith("30 seekers") and "hires" not in printed
    assert [line.split()[0] for line in printed.strip().splitlines()[-2:]] == ["0", "0.1"]
    exposure(model.folder, tmp_path, [0.5], max_seekers=1)
    assert "cannot reach a spread of 0.5" in capsys.readouterr().err
    with pytest.raises(InvalidInputError, match="recall needs a pair"):
        read_evaluation_set(model, tmp_path, day_number(TODAY), 30)
    with pytest.raises(InvalidInputError, match=r"no ad is open on 1970-01-01.* --at"):
        read_evaluation_set(model, tmp_path, 0, 30)


def test_a_dataset_can_be_its_own_history_and_still_be_recalled(model, data, tmp_path):
    market = read_evaluation_set(model, without_truth(data, tmp_path), None, 30)
    (result,) = evaluate_spreads(market, model, "muse0", [0], history=data)
    assert result.recall > 0.1


def test_wrong_options_are_refused_by_name(model, data, tmp_path):
    files = "--ads", data / "open_ads.parquet", "--out", tmp_path / "out"
    assert "below 1, not nan" in refusal("shard", model.folder, *files, "--spread", "nan")
    with pytest.raises(InvalidInputError, match="--spread needs --seekers"):
        shard(model.folder, tmp_path / "out", data / "open_ads.parquet", spread=0.5)
    with pytest.raises(InvalidInputError, match="are for --spread"):
        shard(model.folder, tmp_path / "out", data / "open_ads.parquet", tier=0)
    assert not any(tmp_path.iterdir())
