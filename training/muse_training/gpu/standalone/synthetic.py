"""Random ads and seekers, and a random reranker, with the sizes of a real country and model."""

import math

import numpy as np
import onnx
from onnx import numpy_helper
from scipy.sparse import csr_array

from muse_jobs.numeric.arrays import Array, Doubles
from muse_training.batch.device.arrays import AdRows, SeekerRows

LEAST_COSINE = math.cos(110 / 6371)
"""A radius of 110 km, in a country 700 km across."""
DAY, CANDIDATES, WORDS_PER_AD = 20_500, 1_000, 80
_WIDTH, _EMBEDDING, _HIDDEN = 128, 32, 64
_TOWNS, _TRADES, _REGIONS, _TERMS = 2_000, 500, 13, 30_000
_NUMBERS = {
    "wage": (11, 30),
    "hours": (10, 40),
    "education": (0, 8),
    "experience_months": (0, 120),
    "max_distance_km": (5, 80),
    "opens": (DAY - 60, DAY),
    "last_active": (DAY - 300, DAY),
    "full_time": (0, 2),
}
_DENSE = np.dtype(
    [
        ("position", "f8", 3),
        *((name, "u8") for name in ("contracts", "languages", "licences")),
        ("lineage", "u4", 3),
        ("other_occupations", "u4", 4),
        *((name, "f4") for name in (*_NUMBERS, "remote")),
    ]
)
_RERANKER = f"""
<ir_version: 10, opset_import: ["" : 20]>
reranker (
    float[s, {_EMBEDDING}] seeker, float[s, c, {_EMBEDDING}] ads, float[s, c, f] pairs,
    float[s, c] first_scores
) => (float[s, c, 1] scores) <int64[1] middle = {{1}}, int64[1] last = {{2}}> {{
    first = Unsqueeze(first_scores, last)
    own = Unsqueeze(seeker, middle)
    product = Mul(own, ads)
    inputs = Concat<axis = 2>(ads, product, pairs, first)
    sums = MatMul(inputs, to_hidden)
    hidden = Relu(sums)
    change = MatMul(hidden, to_output)
    scores = Add(first, change)
}}"""


def reranker(pair_features: int) -> onnx.ModelProto:
    """It has the default widths. The kept models' rerankers are too narrow to time."""
    network, rng = onnx.parser.parse_model(_RERANKER), np.random.default_rng(0)
    shapes = {"to_hidden": (2 * _EMBEDDING + pair_features + 1, _HIDDEN), "to_output": (_HIDDEN, 1)}
    for name, shape in shapes.items():
        weights = rng.standard_normal(shape, np.float32) / shape[0] ** 0.5
        network.graph.initializer.append(numpy_helper.from_array(weights, name))
    return network


def ads(count: int) -> AdRows:
    rng = np.random.default_rng(1)
    fingerprints = np.zeros(count, [("job", "u8"), ("text", "u8")])
    fingerprints["job"] = rng.integers(1, 200, count)
    fingerprints["text"] = rng.integers(1 << 24, size=count)
    return AdRows(
        *_shared(count, rng),
        words=_bags(count, WORDS_PER_AD, rng),
        categorical=_bags(count, 10, rng),
        ad_ids=np.strings.zfill(np.arange(count).astype("S9"), 9),
        regions=rng.integers(-1, _REGIONS, count),
        fingerprints=fingerprints,
    )


def seekers(count: int, ad_count: int) -> SeekerRows:
    """Each has a history, which is the costlier case."""
    rng = np.random.default_rng(2)
    return SeekerRows(
        *_shared(count, rng),
        words=_bags(count, 10, rng),
        categorical=_bags(count, 10, rng),
        past_words=_bags(count, 3 * WORDS_PER_AD, rng),
        past_categorical=_bags(count, 30, rng),
        far_regions=rng.random((count, _REGIONS)) < 0.7,
        excluded=_bags(count, 3, rng, ad_count).astype(np.bool_),
    )


def _shared(count: int, rng: np.random.Generator) -> tuple[Array, Array, Array, csr_array]:
    """The vectors, reranker embeddings, dense features and skills of either side."""
    trades, dense = rng.integers(_TRADES, size=count), np.zeros(count, _DENSE)
    vectors = rng.standard_normal((count, _WIDTH), np.float32)
    vectors += np.random.default_rng(0).standard_normal((_TRADES, _WIDTH), np.float32)[trades]
    vectors /= 4
    dense["position"], dense["remote"] = _positions(count, rng), rng.random(count) < 0.015
    dense["lineage"] = 1 + trades[:, None] // [50, 5, 1]
    dense["other_occupations"] = rng.integers(_TRADES, size=(count, 4))
    for name in ("contracts", "languages", "licences"):
        dense[name] = rng.integers(8, size=count)
    for name, bounds in _NUMBERS.items():
        dense[name] = np.where(rng.random(count) < 0.1, np.nan, rng.integers(*bounds, count))
    embeddings = np.tanh(rng.standard_normal((count, _EMBEDDING), np.float32))
    return vectors, embeddings, dense, _bags(count, 5, rng)


def _positions(count: int, rng: np.random.Generator) -> Doubles:
    """Around towns whose sizes follow Zipf's law. One in a hundred is unknown."""
    towns = np.random.default_rng(0).uniform((43, -1), (49.3, 8), (_TOWNS, 2))
    sizes = 1 / np.arange(1, _TOWNS + 1)
    places = rng.choice(towns, count, p=sizes / sizes.sum()) + rng.normal(0, 0.05, (count, 2))
    north, east = np.radians(np.where(rng.random((count, 1)) < 0.01, np.nan, places)).T
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], 1)


def _bags(count: int, mean: int, rng: np.random.Generator, width: int = _TERMS) -> csr_array:
    """Of unit length, each a run of neighbouring terms. A few are many times the `mean`."""
    lengths = (rng.geometric(1 / (mean + 1), count) - 1).clip(max=width // 2)
    offsets = np.append(0, lengths.cumsum()).astype(np.int32)
    firsts = (rng.random(count) ** 4 * (width - lengths)).astype(np.int32)
    ids = np.arange(offsets[-1], dtype=np.int32) + (firsts - offsets[:-1]).repeat(lengths)
    weights = (lengths.clip(1) ** -0.5).astype(np.float32).repeat(lengths)
    return csr_array((weights, ids, offsets), (count, width))
