"""XGBoost on both sides' general vectors and the pair features, scoring every eligible ad."""

from collections.abc import Callable, Mapping

import numpy as np
import xgboost
from scipy.sparse import hstack

from muse_jobs.features.featuriser import Features
from muse_jobs.features.pairs import fit_of
from muse_jobs.index.query import Query
from muse_jobs.index.segment import Segment
from muse_jobs.numeric.arrays import Array, Floats, Integers, Mask
from muse_jobs.ranking.rankers import Exhaustive
from muse_training.datasets.training_set import TrainingSet
from muse_training.evaluation.baselines.baseline import Baseline, Describe, Towers, examples
from muse_training.evaluation.baselines.popularity import counts_by_id
from muse_training.models.bags import svd_table
from muse_training.train.listwise_examples import index_training_set

_BAGS = ("categorical", "words", "skills")
_SVD_WIDTH = 48
_TRAINING_ROWS = 500_000
_NEGATIVES_RANGE = (6, 40)
_VALIDATION_PAIRS, _VALIDATION_NEGATIVES = 1_000, 150
_DEPTHS = (4, 8)
_HIRE_WEIGHT = 5.0
_MOST_TREES, _PATIENCE = 300, 20
_PARAMETERS = {"objective": "binary:logistic", "eta": 0.15, "colsample_bytree": 0.5, "max_bin": 64}


def fit_boosted_trees(training_set: TrainingSet, rng: np.random.Generator) -> Baseline:
    """The validation pairs choose depth, trees and the weight of hires, then join the last fit."""
    seed, folds = int(rng.integers(2**31)), training_set.folds
    counts = counts_by_id(training_set, training_set.pairs)
    popularity = _popularity_without_the_pair(training_set)
    describe_ad = _describer(training_set.ads, seed)
    towers = Towers(
        seeker=_describer(training_set.seekers, seed),
        ad=lambda inputs: np.hstack([describe_ad(inputs), counts[inputs["id_rows"]]]),
        ad_width=training_set.ads.numbers.shape[1] + _SVD_WIDTH + 1,
    )
    segment = index_training_set(towers.embed_ads, training_set)

    def table(rows: Integers, negatives: int) -> tuple[Floats, Array, Integers]:
        """Features, labels, and each row's pair."""
        blocks, lengths = [], []
        for pair, query, ads in examples(training_set, towers, segment, rows, negatives, rng):
            blocks.append(_features(query, segment, ads))
            blocks[-1][:, -1] = popularity(pair, ads)
            lengths.append(len(ads))
        pairs = np.repeat(rows, lengths)
        return np.concatenate(blocks), np.diff(pairs, prepend=-1) != 0, pairs

    def labelled(rows: Integers) -> tuple[xgboost.DMatrix, Mask]:
        negatives = int(np.clip(_TRAINING_ROWS // len(rows), *_NEGATIVES_RANGE))
        sample = training_set.sample(rows, _TRAINING_ROWS // negatives, rng)
        features, labels, pairs = table(sample, negatives)
        return xgboost.DMatrix(features, labels), training_set.pairs.hired[pairs]

    training, hired = labelled(np.concatenate([folds.first_tier, folds.reranker]))
    judged = rng.permutation(training_set.of_interest(folds.validation))
    judged = np.sort(judged[:_VALIDATION_PAIRS])
    features, labels, _ = table(judged, _VALIDATION_NEGATIVES)
    validation = xgboost.DMatrix(features, labels)
    starts, lists = np.flatnonzero(labels), np.cumsum(labels) - 1

    def grow(depth: int, hire_weight: float) -> tuple[xgboost.Booster, dict[str, float]]:
        training.set_weight(np.where(hired, hire_weight, 1.0))
        stop = xgboost.callback.EarlyStopping(rounds=_PATIENCE, save_best=True)
        booster = xgboost.train(
            _PARAMETERS | {"max_depth": depth, "seed": seed},
            training,
            _MOST_TREES,
            evals=[(validation, "validation")],
            callbacks=[stop],
            verbose_eval=False,
        )
        trees = booster.num_boosted_rounds()
        return booster, {"depth": depth, "hire_weight": hire_weight, "trees": trees}

    def ndcg(booster: xgboost.Booster) -> float:
        """XGBoost's own NDCG breaks ties by position, which would favour a single tree."""
        scores = booster.predict(validation, output_margin=True)
        ranks = np.bincount(lists, scores >= scores[starts][lists])
        return float(np.mean(1 / np.log2(1 + ranks)))

    tried = [grow(depth, 1.0) for depth in _DEPTHS]
    if training_set.pairs.hired[judged].all() and not hired.all():
        tried += [grow(depth, _HIRE_WEIGHT) for depth in _DEPTHS]
    _, tuning = max(tried, key=lambda each: ndcg(each[0]))
    training, hired = labelled(np.arange(len(training_set.pairs)))
    training.set_weight(np.where(hired, tuning["hire_weight"], 1.0))
    chosen = _PARAMETERS | {"max_depth": tuning["depth"], "seed": seed}
    best = xgboost.train(chosen, training, int(tuning["trees"]))

    def score(query: Query, segment: Segment, rows: Integers) -> Floats:
        return best.inplace_predict(_features(query, segment, rows), predict_type="margin")

    return Baseline("xgboost", towers, Exhaustive(score), tuning)


def _popularity_without_the_pair(training_set: TrainingSet) -> Callable[[int, Integers], Array]:
    """Counts ads' pairs before a training pair, or with no dates those of other seekers."""
    pairs, id_rows = training_set.pairs, training_set.ads.id_rows
    if not pairs.dated:
        halves = [
            2 * counts_by_id(training_set, pairs[pairs.seekers % 2 != half]) for half in (0, 1)
        ]
        return lambda pair, ads: halves[pairs.seekers[pair] % 2][id_rows[ads]]
    days = pairs.days - pairs.days.min()
    span = days.max() + 1
    events = np.sort(pairs.ads * span + days)

    def before(pair: int, ads: Integers) -> Array:
        counts = events.searchsorted(ads * span + days[pair]) - events.searchsorted(ads * span)
        return counts * (counts > 1)  # When ranking, an ad with one pair has no id row.

    return before


def _features(query: Query, segment: Segment, rows: Integers) -> Floats:
    """Unknown pair features stay NaN, which trees treat apart. Popularity is the last column."""
    seeker = np.broadcast_to(query.vector, (len(rows), len(query.vector)))
    fit = np.array(fit_of(query, segment, rows), np.float32).T
    return np.hstack([fit, seeker, segment.vectors[rows]])


def _describer(side: Features, seed: int) -> Describe:
    """The side's numbers, then an SVD of its categories, words and skills together."""
    bags = [side.bags[name] for name in _BAGS]
    edges = np.cumsum([bag.shape[1] for bag in bags])[:-1]
    tables = np.split(svd_table([hstack(bags)], _SVD_WIDTH, seed), edges)

    def describe(inputs: Mapping[str, Array]) -> Floats:
        projected = [
            np.einsum("rt,rtw->rw", inputs[f"{name}_weights"], table[inputs[f"{name}_ids"]])
            for name, table in zip(_BAGS, tables, strict=True)
        ]
        return np.hstack([inputs["numbers"], np.sum(projected, axis=0)])

    return describe
