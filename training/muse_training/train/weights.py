"""A model's trainable weights: storing them, and carrying them into a network for more terms."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from scipy.spatial import KDTree
from torch import Tensor, nn

from muse_jobs.features.featuriser import Featuriser
from muse_jobs.model.folder import WEIGHTS_FILE, Model
from muse_jobs.model.signature import AD_TOWER
from muse_jobs.numeric.arrays import Array, Integers
from muse_training.models.bags import BagEmbedding, random_table

Weights = dict[str, Array]
"""By the parameter's name. A bag's table is named for its bag, and not its place in a list."""

_NEW = -1
_QUANTILE_OF_NEW_ROWS = 0.25
"""A new term's row is random, and as long as those of the rarer terms."""


def weights_of(network: nn.Module) -> Weights:
    return {name: weight.detach().cpu().numpy() for name, _, weight in _named(network)}


def write_weights(model: Model, weights: Weights, ad_tower: onnx.ModelProto) -> None:
    """One that the tower's file holds unchanged, such as a table, is stored as its name there."""
    held = _constants(ad_tower)
    stored: dict[str, Any] = {
        name: next((place for place in held if np.array_equal(held[place], weight)), weight)
        for name, weight in weights.items()
    }
    np.savez(model.folder / WEIGHTS_FILE, allow_pickle=False, **stored)


def read_weights(model: Model) -> Weights:
    held = _constants(onnx.load(model.network_file(AD_TOWER)))
    with np.load(model.folder / WEIGHTS_FILE) as stored:
        return {
            name: held[each.item()] if each.dtype.kind == "U" else each
            for name, each in stored.items()
        }


@torch.no_grad()
def carry_weights(
    weights: Weights, earlier: Featuriser, network: nn.Module, featuriser: Featuriser
) -> None:
    """A row follows its term or id. A weight that is new, or of another shape, stays as it is."""
    for name, layer, weight in _named(network):
        if (old := weights.get(name)) is None or old.shape[1:] != weight.shape[1:]:
            continue
        if isinstance(layer, BagEmbedding):
            old = _table(old, _rows(layer.bag, earlier, featuriser), weight.requires_grad)
        elif isinstance(layer, nn.Embedding) and len(old) == len(earlier.embedded_ids.terms) + 1:
            rows = _places(earlier.embedded_ids.terms, featuriser.embedded_ids.terms)
            old = old[np.append(0, rows + 1)]  # Row 0 is that of an ad with no embedding.
        if old.shape == weight.shape:
            weight.copy_(torch.tensor(old))


def _table(old: Array, rows: Integers, is_learned: bool) -> Array:
    table, is_new = old[rows], rows == _NEW
    length = np.quantile(np.linalg.norm(old, axis=1), _QUANTILE_OF_NEW_ROWS) if is_learned else 0
    table[is_new] = length * random_table(is_new.sum(), old.shape[1], np.random.default_rng(0))
    return table


def _rows(bag: str, earlier: Featuriser, featuriser: Featuriser) -> Integers:
    """For each row of a bag's table, the earlier row that it starts as."""
    if bag != "places":
        terms = getattr(featuriser, bag).terms
        return _places(getattr(earlier, bag).terms, terms) if terms else np.array([_NEW])
    if not earlier.grid.points:
        return np.full(featuriser.grid.width, _NEW)
    return KDTree(earlier.grid.positions).query(featuriser.grid.positions)[1]


def _places(earlier: Sequence[str], terms: Sequence[str]) -> Integers:
    index = {term: row for row, term in enumerate(earlier)}
    return np.array([index.get(term, _NEW) for term in terms], np.int64)


def _named(network: nn.Module) -> Iterator[tuple[str, nn.Module, Tensor]]:
    counts = Counter[str]()
    for name, weight in network.state_dict(keep_vars=True).items():
        path, _, own = name.rpartition(".")
        if isinstance(layer := network.get_submodule(path), BagEmbedding):
            name = f"{path.rstrip('0123456789.')}.{layer.bag}.{own}"
            counts[name] += 1
            name = f"{name}.{counts[name]}"
        yield name, layer, weight


def _constants(graph: onnx.ModelProto) -> dict[str, Array]:
    return {each.name: numpy_helper.to_array(each) for each in graph.graph.initializer}
