"""The prior: weights for both tiers that rank sensibly before any pair has been seen.

The first tier approximates the likeness of words, categories and skills, less the logarithm of the
distance. The rerankers compute those exactly, and add the seeker's stated criteria.
"""

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd

from muse_jobs.features.geography import Grid, distance_km
from muse_jobs.features.pairs import NEARBY_KM, PAIR_FEATURES, USUAL_KM
from muse_jobs.numeric.arrays import Doubles, Floats
from muse_jobs.schema.stored_names import stored_name
from muse_training.datasets.training_set import TrainingSet
from muse_training.models.bags import BagEmbedding, BagFacet, random_table, svd_table, widened
from muse_training.models.facets.general import GeneralFacet
from muse_training.models.muse import Muse

_WEIGHTS = {
    "words_cosine": 8.0,
    "categorical_cosine": 3.5,
    "skills_cosine": 2.0,
    "past_words": 8.0,
    "past_words_alone": 40.0,
    "past_categorical": 1.0,
    "sector_met": 0.8,
    "domain_met": 0.3,
    "occupation_met": 0.5,
    "other_occupation": 1.0,
    "distance_met": 0.8,
    "contract_met": 0.4,
    "wage_met": 0.15,
    "wage_gap": 0.2,
    "hours_fit": 0.3,
    "full_time_met": 0.2,
    "education_met": 0.2,
    "experience_met": 0.2,
    "languages_met": 0.3,
    "licences_met": 0.4,
    "ad_freshness": 2.0,
    "recency": 0.003,  # Only to settle ties.
}
"""In logs of odds. They were chosen on simulated markets and on one job board's training pairs."""
_BAG_WEIGHTS = {"words": 8.0, "categorical": 4.0, "skills": 2.0}
_HISTORY_SHARES = {"words": 2.5, "categorical": 0.2}
_WORDS_WIDTH = 0.7
_DISTANCE_WEIGHTS = 0.3, 2.2
_SVD_ROWS = 20_000
_FEWEST_PLACES, _SAMPLED_PLACES = 30, 1_000


def prior_weights(training_set: TrainingSet) -> Doubles:
    """For each pair feature, and then for the first tier's score, which they make needless."""
    by_name = {stored_name(name): weight for name, weight in _WEIGHTS.items()}
    by_name["proximity"] = _distance_weight(training_set)
    return np.array([*(by_name.get(name, 0.0) for name in PAIR_FEATURES), 0.0])


@torch.no_grad()
def start_from_prior(muse: Muse, training_set: TrainingSet, seed: int) -> None:
    ads, rng = training_set.ads, np.random.default_rng(seed)
    of_history = []
    for name, facet in muse.first_tier.facets.items():
        of_history.append(shares := torch.zeros(muse.first_tier.widths[name]))
        if isinstance(facet, GeneralFacet):
            for parameter in facet.numbers.parameters():
                parameter.zero_()
            # Words and categories get their own coordinates. The last one is an ad's bias.
            edge = round(_WORDS_WIDTH * facet.width)
            columns = {"words": slice(edge), "categorical": slice(edge, -1)}
            for bag in facet.bags:
                assert isinstance(bag, BagEmbedding)
                bag.table.zero_()
                if own := columns.get(bag.bag):
                    _fill(bag.table[:, own], bag.bag, ads.bags[bag.bag], rng)
                    shares[own] = _HISTORY_SHARES[bag.bag]
        elif name == "skills":
            assert isinstance(facet, BagFacet)
            _fill(facet.embedding.table, name, ads.skills, rng)
        else:
            assert isinstance(facet, BagFacet)
            rows, signs = _distance_factors(training_set.featuriser.grid, ads.places, facet.width)
            facet.embedding.table.copy_(torch.tensor(rows * _distance_weight(training_set) ** 0.5))
            facet.between.copy_(torch.diag(torch.tensor(signs)))
    # The mixer adds half of the past ads' mean vector, and half of this map of it.
    muse.first_tier.history.transform.weight.copy_(torch.diag(2 * torch.cat(of_history) - 1))
    set_weights(muse, prior_weights(training_set))


def set_weights(muse: Muse, weights: Doubles) -> None:
    for reranker in muse.rerankers.values():
        reranker.make_linear(torch.tensor(weights, dtype=torch.float32))


def _distance_weight(training_set: TrainingSet) -> float:
    """Where most ads lie in one town, its seekers come from afar, and distance says less."""
    places = training_set.ads.dense["position"]
    places = np.random.default_rng(0).permutation(places[~np.isnan(places[:, 0])])[:_SAMPLED_PLACES]
    apart = (distance_km(places @ places.T) > NEARBY_KM).sum() / max(
        len(places) ** 2 - len(places), 1
    )
    least, most = _DISTANCE_WEIGHTS
    return least + (most - least) * float(apart if len(places) >= _FEWEST_PLACES else 0.9) ** 4


def _fill(table: torch.Tensor, name: str, bags: csr_array, rng: np.random.Generator) -> None:
    """Inner products that are cosines between bags: exact along the ads' main axes, and a random
    projection of the rest, so that a rare term is noisy and not lost.
    """
    terms, width = table.shape
    exact = width - width // 2
    sample = bags[rng.permutation(bags.shape[0])[:_SVD_ROWS]]
    axes = svd_table([sample], exact, 0) if sample.nnz else np.zeros((terms, exact))
    rest = random_table(terms, width - exact, rng)
    rows = np.hstack([axes, rest - axes @ (axes.T @ rest)])
    table.copy_(torch.tensor(rows * _BAG_WEIGHTS[name] ** 0.5))


def _distance_factors(grid: Grid, places: csr_array, width: int) -> tuple[Floats, Floats]:
    """Rows and signs whose product is `proximity`, most closely where the ads are."""
    km = np.maximum(distance_km(grid.positions @ grid.positions.T), grid.spacing_km / 2)
    proximity = np.log((NEARBY_KM + USUAL_KM) / (NEARBY_KM + km))
    shares = places.sum(axis=0) + 1
    roots = np.sqrt(shares / shares.sum()) ** 0.5
    weighted = roots[:, None] * proximity * roots
    left, strengths, right = randomized_svd(weighted, min(width, len(km)), random_state=0)
    signs = np.ones(width, np.float32)
    signs[: len(strengths)] = np.where((left * right.T).sum(axis=0) < 0, -1, 1)
    return widened(left * np.sqrt(strengths) / roots[:, None], width), signs
