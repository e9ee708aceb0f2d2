import math

import numpy as np
import pytest
from sklearn.metrics import label_ranking_average_precision_score, ndcg_score, top_k_accuracy_score

from muse_training.evaluation.metrics import Resampler, exposure, tally


def values(ranks, queries, seekers):
    counted = tally(np.array(ranks, float), np.array(queries), np.array(seekers))
    estimates = Resampler(len(counted.totals)).estimates(counted)
    return {name: estimate.value for name, estimate in estimates.items()}


def test_metrics_agree_with_a_worked_case():
    # Seeker 7 asks twice: ads at ranks 1 and 15, then one at 150. Seeker 9's ad is not retrieved.
    found = values([1, 15, 150, math.inf], queries=[0, 0, 1, 2], seekers=[7, 7, 7, 9])
    first_ndcg = (1 + 1 / math.log2(16)) / (1 + 1 / math.log2(3))
    assert found == pytest.approx(
        {"recall@10": 1 / 4, "recall@20": 2 / 4, "recall@100": 2 / 4, "recall@1000": 3 / 4}
        | {"ndcg@100": first_ndcg / 3, "mrr": (1 + 1 / 150) / 3}
    )


def test_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    scores = rng.random((50, 300))
    ranks = (-scores).argsort(axis=1).argsort(axis=1) + 1

    def ours(relevant):
        queries, _ = relevant.nonzero()
        return values(ranks[relevant], queries, queries // 3)

    chosen = rng.integers(300, size=50)
    one = np.arange(300) == chosen[:, None]
    several = one | (rng.random(scores.shape) < 0.4 * rng.random((50, 1)))
    assert ours(several)["ndcg@100"] == pytest.approx(ndcg_score(several, scores, k=100))
    assert ours(one)["mrr"] == pytest.approx(label_ranking_average_precision_score(one, scores))
    top_20 = top_k_accuracy_score(chosen, scores, k=20, labels=range(300))
    assert ours(one)["recall@20"] == pytest.approx(top_20)


def clustered(rng, seekers=150, pairs=8, chance=0.3):
    """Pairs whose fate is shared by their seeker, which an interval over pairs would overlook."""
    owners = np.repeat(np.arange(seekers), pairs)
    ranks = np.where(rng.random(seekers) < chance, 1.0, 500.0)[owners]
    return tally(ranks, owners, owners)


def test_intervals_cover_the_truth_95_times_in_100():
    rng, resampler = np.random.default_rng(0), Resampler(150)
    estimates = [resampler.estimates(clustered(rng))["recall@10"] for _ in range(400)]
    assert 0.91 <= np.mean([each.low <= 0.3 <= each.high for each in estimates]) <= 0.98


def test_the_paired_test_finds_a_difference_only_where_there_is_one():
    rng, resampler = np.random.default_rng(0), Resampler(150)

    def rejections(chance):
        tests = (
            resampler.differences(clustered(rng, chance=chance), clustered(rng)) for _ in range(200)
        )
        return np.mean([each["recall@10"].p_value < 0.05 for each in tests])

    assert rejections(0.3) < 0.08
    assert rejections(0.55) > 0.9
    same = clustered(rng)
    assert vars(resampler.differences(same, same)["mrr"]) == {
        "value": 0,
        "low": 0,
        "high": 0,
        "p_value": 1,
    }


def test_exposure_agrees_with_a_worked_case():
    found = exposure([np.array([b"a", b"b"]), np.array([b"a"]), np.array([b"a"])], ads=4)
    assert vars(found) == pytest.approx({"coverage": 0.5, "top_percent_share": 0.75, "gini": 0.625})
