"""The index of the ads' words: its stems, its merges and its shards."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from muse_jobs.features.stems import stem
from muse_jobs.index.segment import merged
from muse_jobs.index.text_index import TextIndex, searched_fields
from muse_jobs.ranking.rankers import BY_DATE, BY_DISTANCE, RANKERS, open_ranker
from muse_jobs.recommender import Recommender
from muse_jobs.schema.table import Table
from tests.first_day import market
from tests.first_day.asking import found, matches
from tests.support import write_shards


def test_words_act_before_the_cut_and_sharding_changes_no_answer(plain_model, tmp_path):
    rng = np.random.default_rng(0)
    crowd = pl.DataFrame(
        {
            "ad_id": [f"crowd-{number}" for number in range(2_500)],
            "title": rng.choice(["Cariste", "Cariste de nuit", "Boulanger cariste"], 2_500),
            "text": [" ".join(rng.choice(["linux", "quai", "nuit"], 3)) for _ in range(2_500)],
            "latitude": rng.normal(45.76, 0.1, 2_500),
            "longitude": rng.normal(4.84, 0.1, 2_500),
            "region": rng.choice(["south", "east"], 2_500),
        }
    )
    ads = pl.concat([market.ads(), crowd], how="diagonal")
    whole = Recommender.of_ads(ads, plain_model)
    split = Recommender.of_shards(
        write_shards(plain_model, ads, tmp_path, max_ads=400), plain_model
    )
    assert found(split, "Kubernetes", {"title": "Cariste"}) == ["admin"]
    rankers = [open_ranker(name, plain_model, whole.encoder.runtime) for name in RANKERS]
    for ranker in (*rankers, BY_DATE, BY_DISTANCE):
        for text in ("cariste nuit Lyon", "linux Vienne 900 km", "Lyon"):
            one, other = (
                matches(replace(each, ranker=ranker), text, top=1_000) for each in (whole, split)
            )
            assert len(one.ad_ids) > 100
            assert one.ad_ids.tolist() == other.ad_ids.tolist()
            assert one.scores.tolist() == other.scores.tolist()


def test_a_merged_text_index_is_the_index_of_the_ads_that_are_left(plain):
    ads = Table.from_frame(market.ads())
    halves = [plain.encoder.index(ads.take(range(start, ads.size, 2))) for start in (0, 1)]
    together = merged([(half, np.arange(1, len(half))) for half in halves])
    ids = [each.decode() for each in together.ad_ids(np.arange(len(together)))]
    left = ads.take([ads.texts("ad_id").index(each) for each in ids])
    fresh = TextIndex.of(searched_fields(left), plain.encoder.mean_lengths)
    assert together.text.terms.tolist() == fresh.terms.tolist()
    assert (together.text.impacts != fresh.impacts).nnz == 0


@pytest.mark.parametrize(
    "forms",
    [
        "serveur serveuse serveuses",
        "technicien technicienne techniciens",
        "animateur animatrice",
        "commercial commerciale commerciaux",
        "verkaufer verkauferin verkauferinnen",
        "camarero camarera camareros",
        "nanny nannies",
        "chef cheffe chefs",
    ],
)
def test_plural_and_feminine_forms_share_a_stem(forms):
    assert len(set(map(stem, forms.split()))) == 1
