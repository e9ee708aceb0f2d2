from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from muse_training.evaluation.queries import HeldOutQueries
from muse_training.retraining.shown_lists import ShownLists, presumed_showings
from tests.support import TODAY

SEEKERS, LENGTH = 3_000, 10


def logged(error):
    """Lists in order of appeal plus this much error, and the clicks of seekers who tire."""
    rng = np.random.default_rng(0)
    appeal = rng.normal(size=(SEEKERS, LENGTH))
    positions = 1 + (-appeal - error * rng.normal(size=appeal.shape)).argsort().argsort()
    seen = rng.random(appeal.shape) < positions**-0.7
    shown = pl.DataFrame(
        {
            "query": np.arange(SEEKERS).repeat(LENGTH),
            "ad_id": [f"a{ad}" for ad in range(LENGTH)] * SEEKERS,
            "position": positions.ravel(),
            "appeal": appeal.ravel(),
            "clicked": (seen & (appeal + rng.normal(size=appeal.shape) > 0.5)).ravel(),
        }
    ).with_columns(seeker_id=pl.format("s{}", "query"), date=TODAY, kind=pl.lit("shown"))
    clicks = shown.filter("clicked").with_columns(kind=pl.lit("click"), position=None)
    rows = clicks.select("query", "seeker_id", "date").unique()
    queries = HeldOutQueries(rows, pl.DataFrame(), clicks, shown["ad_id",].unique(), True, [])
    return queries, pl.concat([shown, clicks], how="vertical_relaxed")


def ranks_by(lists, events, key):
    ranked = events.filter(kind="shown").with_columns(rank=key.rank().over("query"))
    pairs = lists.queries.pairs.join(ranked, ["query", "ad_id"], maintain_order="left")
    return pairs["rank"].to_numpy()


def test_a_better_order_beats_the_one_that_was_shown_and_a_random_one_does_not():
    queries, events = logged(error=1.5)
    lists = ShownLists.of(queries, events)
    shown, true, random = (
        ranks_by(lists, events, key)
        for key in (pl.col("position"), -pl.col("appeal"), pl.col("appeal").shuffle(seed=0))
    )
    assert lists.change(shown, true).low > 0.02
    assert lists.change(shown, random).high < -0.1
    assert lists.change(shown, shown).high == 0
    assert lists.order(random) == pytest.approx(0.5, abs=0.02)
    unweighted = lists.queries.pairs.with_columns(weight=pl.col("chosen").cast(float))
    naive = ShownLists(replace(lists.queries, pairs=unweighted))
    assert naive.order(shown) > lists.order(shown) + 0.05


def test_ads_that_a_model_does_not_retrieve_tie():
    lists = ShownLists.of(*logged(error=1.5))
    assert lists.order(np.full(len(lists.queries.pairs), np.inf)) == pytest.approx(0.5)


def test_lists_without_positions_count_every_choice_alike():
    queries, events = logged(error=1.5)
    pairs = ShownLists.of(queries, events.drop("position")).queries.pairs
    assert set(pairs.filter("chosen")["weight"]) == {1}


def test_pairs_that_were_mostly_found_elsewhere_are_judged_by_recall():
    queries, events = logged(error=1.5)
    few_lists = events.filter((pl.col("kind") == "click") | (pl.col("query") % 3 == 0))
    assert ShownLists.of(queries, few_lists) is None
    assert ShownLists.of(queries, events.filter(kind="click")) is None


def test_with_no_showings_recorded_the_serving_models_first_page_stands_for_them():
    queries, events = logged(error=1.5)
    rows = {ad_id: row for row, ad_id in enumerate(queries.ads["ad_id"])}
    pages = events.filter(kind="shown").sort("position").group_by("query").agg("ad_id")
    pages = queries.rows.join(pages, "query", maintain_order="left")["ad_id"]
    heads = [np.array([rows[ad_id] for ad_id in page]) for page in pages]
    known = [events.filter(kind="click"), presumed_showings(queries, heads)]
    presumed = ShownLists.of(queries, pl.concat(known, how="diagonal_relaxed"))
    assert presumed.queries.pairs.equals(ShownLists.of(queries, events).queries.pairs)
