"""The device's pair features and its cut are held to the usual ones, on seeded random rows."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from muse_jobs.features.bags import terms_of
from muse_jobs.features.dense import DENSE
from muse_jobs.features.geography import positions
from muse_jobs.features.pairs import PAIR_FEATURES, pair_features
from muse_jobs.index.fingerprints import FINGERPRINT, MOST_DIFFERING_BITS
from muse_jobs.index.query import QUERY_BAGS, Query
from muse_jobs.ranking.copies import originals
from muse_training.batch.device.cut import cut_without_copies
from muse_training.batch.device.reranking import Head, Reranking
from muse_training.batch.device.scan import Candidates
from muse_training.batch.device.tensors import upload
from muse_training.gpu.standalone import synthetic

DAY, ADS, SEEKERS = 20_500, 200, 24
NUMBERS = {
    "wage": (0, 11.88, 11.89, 15, 90),
    "max_distance_km": (0, 5, 30, 2_000),
    "remote": (0, 1),
    "full_time": (0, 1),
    "opens": (DAY - 400, DAY - 1, DAY, DAY + 9),
    "last_active": (DAY - 400, DAY, DAY + 9),
}


def random_rows(rng, rows, bags, empty=()):
    """Few distinct values, so that many are equal, and many are unknown."""
    count = len(rows)
    dense = np.zeros(count, DENSE)
    for name in DENSE.names:
        shape = dense[name].shape
        if name == "position":
            places = [(45, 4), (45.01, 4), (45.3, 4.2), (-45, -176), (np.nan, np.nan)]
            dense[name] = positions(*rng.choice(np.array(places), count).T)
        elif DENSE[name].base.kind == "u":  # The top bit is a sign to torch.
            top = 1 << 8 * DENSE[name].base.itemsize - 1
            dense[name] = rng.choice(np.array([0, 1, 2, 3, top, top + 1], DENSE[name].base), shape)
        else:
            dense[name] = rng.choice([np.nan, *NUMBERS.get(name, (0, 3, 4, 35))], shape)

    def bag(name):
        held = rng.random((count, 40)) < rng.choice([0, 0.05, 0.9], (count, 1)) * (
            name not in empty
        )
        weights = held * (1 if name == "skills" else rng.random(held.shape))
        lengths = np.linalg.norm(weights, axis=1, keepdims=True).clip(1e-9)
        return csr_array((weights / lengths).astype(np.float32))

    return replace(rows, dense=dense, **{name: bag(name) for name in bags})


@pytest.mark.parametrize("seed", range(8))
def test_every_pair_feature_is_as_the_kernel_has_it(device, seed):
    rng, at = np.random.default_rng(seed), (DAY, None)[seed % 2]
    of_ads = "skills", "words", "categorical"
    ads = random_rows(rng, synthetic.ads(ADS), of_ads, of_ads * (seed == 7))
    empty = QUERY_BAGS[: seed % 6] if seed < 6 else ()
    seekers = random_rows(rng, synthetic.seekers(SEEKERS, ADS), QUERY_BAGS, empty)
    rows, names = rng.integers(ADS, size=(SEEKERS, 150)), PAIR_FEATURES[:: (1, -1)[seed % 2]]
    reranking = Reranking(ads, Head(None, 1, 0, names), at, device)
    batch = reranking.batch(seekers, given := upload(rows, device))
    blocks = slice(0, 1), slice(1, 10), slice(10, SEEKERS)
    found = torch.cat([reranking.pair_features(batch, each, given[each]) for each in blocks]).cpu()
    for number, own in enumerate(rows):
        bags = {name: terms_of(getattr(seekers, name), number) for name in QUERY_BAGS}
        query = Query(None, None, seekers.dense[number], at=at, **bags)
        expected = pair_features(query, [(ads, own)], names)
        np.testing.assert_allclose(found[number], expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_the_same_copies_are_dropped(device, seed):
    rng, count, top = np.random.default_rng(seed), 60, (5, 60)[seed % 2]
    prints = np.zeros(count, FINGERPRINT)
    prints["job"] = rng.choice(np.array([0, 1, 2**63 + 1], np.uint64), count)
    # Two of these differ in about as many bits as copies may.
    bits = rng.random((count, 64)) < MOST_DIFFERING_BITS / 2 / 64 * 1.2
    prints["text"] = ~np.packbits(bits, axis=1).view(np.uint64)[:, 0]
    rows = np.stack([rng.permutation(count) for _ in range(20)])
    scores = rng.choice(np.array([-np.inf, -1, 0, 1, 2, 3], np.float32), rows.shape)
    jobs, texts = (upload(prints[name], device) for name in FINGERPRINT.names)
    given = Candidates(upload(rows, device), upload(scores, device))
    found = cut_without_copies(given, top, jobs, texts)
    for own, values, kept, kept_scores in zip(rows, scores, *found, strict=True):
        ranking = own[np.lexsort((own, -values))][: np.isfinite(values).sum()]
        expected = ranking[np.unique(originals(prints[ranking]))]
        assert len(expected) < len(ranking)
        assert kept[kept_scores.isfinite()].tolist() == expected[:top].tolist()
