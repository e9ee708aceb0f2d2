"""Writing a model folder: the networks as ONNX in a Triton repository, and all that they need."""

import hashlib
import re
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim

from muse_jobs.features.featuriser import BAGS, NUMBERS
from muse_jobs.features.pairs import PAIR_FEATURES
from muse_jobs.io.manifest import write_manifest
from muse_jobs.io.tables.settings import TrainingFile
from muse_jobs.model import folder as layout
from muse_jobs.numeric.arrays import Floats
from muse_jobs.text.encoder import NETWORK_FILE
from muse_training.datasets.trained_pairs import keep_trained_pairs
from muse_training.datasets.training_set import TrainingSet, audit_only
from muse_training.models.muse import Muse, Tower
from muse_training.models.onnx_export import to_onnx
from muse_training.occupations.coding import OccupationCoding
from muse_training.probes import synthetic_probes
from muse_training.settings import Settings
from muse_training.train.listwise import index_training_set, pair_queries
from muse_training.train.stages import Trained

_SEEKERS_BEHIND_PROBES = 4_096
_ROWS, _LENGTH = 3, 5
"""Sizes for tracing. Both axes are dynamic in the result."""


def export_model(
    trained: Trained,
    training_set: TrainingSet,
    settings: Settings,
    folder: Path,
    coding: OccupationCoding | None = None,
    files: Mapping[str, TrainingFile] | None = None,
    destination: Path | None = None,
) -> None:
    """If `folder` is a draft, `destination` is where it will lie, with its pairs beside it."""
    muse = trained.muse
    coding = coding or OccupationCoding()
    networks = _networks(muse, training_set, settings)
    if coding.encoder:
        networks[layout.TITLE_ENCODER] = onnx.load(coding.encoder.folder / NETWORK_FILE)
    coding.copy_to(folder / layout.TITLES_FOLDER)
    features = training_set.featuriser.model_dump_json().encode()
    rank_terms: dict[str, Any] = {
        name: network.rank_terms().detach().numpy() for name, network in muse.rerankers.items()
    }
    identity = hashlib.sha256(features + f"{settings.model_dump_json()}{coding.key}".encode())
    for weight in muse.state_dict().values():
        identity.update(weight.numpy().tobytes())
    model_id = identity.hexdigest()[:12]

    for network, graph in networks.items():
        name = layout.network_name(network, model_id)
        version = folder / layout.REPOSITORY / name / "1"
        version.mkdir(parents=True)
        onnx.save(graph, version / "model.onnx")
        (version.parent / "config.pbtxt").write_text(_triton_config(network, name, graph))
    (folder / layout.FEATURES_FILE).write_bytes(features)
    np.savez(folder / layout.RANK_TERMS_FILE, **rank_terms)
    np.save(folder / layout.PROBES_FILE, _probes(muse, training_set))
    card = layout.ModelCard(
        id=model_id,
        facets=muse.first_tier.widths,
        numbers=NUMBERS,
        pair_features=PAIR_FEATURES,
        radius_km=training_set.radius_km,
        uses_history=training_set.has_history,
        has_taxonomy=coding.fitted is not None,
        has_encoder=coding.encoder is not None,
        default_ranker=trained.default_ranker,
        validation=trained.validation,
        split=training_set.split,
        settings=settings.model_dump(mode="json"),
        tables={name: _less_unread(file, settings) for name, file in (files or {}).items()},
    )
    write_manifest(folder, layout.KIND, card)
    keep_trained_pairs(
        layout.Model((destination or folder).resolve(), card), training_set.pair_hashes
    )


def _less_unread(file: TrainingFile, settings: Settings) -> TrainingFile:
    """A model does not rely on the columns that serve only the audit."""
    inputs = [name for name in file.relied_on if name not in audit_only(settings)]
    return file.model_copy(update={"relied_on": inputs})


def _networks(
    muse: Muse, training_set: TrainingSet, settings: Settings
) -> dict[str, onnx.ModelProto]:
    shared = {
        "numbers": torch.zeros(_ROWS, 2 * len(NUMBERS)),
        "meanings": torch.ones(_ROWS, training_set.ads.text_embeddings.shape[1]),
    }
    for bag in BAGS:
        shared[f"{bag}_ids"] = torch.zeros(_ROWS, _LENGTH, dtype=torch.int64)
        shared[f"{bag}_weights"] = torch.ones(_ROWS, _LENGTH)
    history = torch.zeros(_ROWS, settings.first_tier.width)
    seeker = shared | {"history": history, "past_ads": torch.ones(_ROWS, 1)}
    ad = shared | {"known": torch.zeros(_ROWS, 1, dtype=torch.int64)}
    candidates = {
        "seeker": torch.zeros(_ROWS, settings.reranker.embedding),
        "ads": torch.zeros(_ROWS, _LENGTH, settings.reranker.embedding),
        "pairs": torch.zeros(_ROWS, _LENGTH, len(PAIR_FEATURES)),
        "first_scores": torch.zeros(_ROWS, _LENGTH),
    }
    networks = {
        layout.SEEKER_TOWER: _to_onnx(Tower(muse, "seeker"), seeker, ["vectors", "layers"]),
        layout.AD_TOWER: _to_onnx(Tower(muse, "ad"), ad, ["vectors", "layers"]),
    }
    for name, reranker in muse.rerankers.items():
        networks[name] = _to_onnx(reranker, candidates, ["scores"])
    return networks


def _to_onnx(network: nn.Module, inputs: dict[str, Tensor], outputs: list[str]) -> onnx.ModelProto:
    padded = [name for name in inputs if name.startswith((*BAGS, "ads", "pairs", "first_scores"))]
    shapes: dict[str, Any] = {
        name: dict.fromkeys((0, 1) if name in padded else (0,), Dim.DYNAMIC) for name in inputs
    }
    keywords: dict[str, Any] = inputs
    if isinstance(network, Tower):
        keywords, shapes = {"inputs": inputs}, {"inputs": shapes}
    return to_onnx(network, keywords, shapes, list(inputs), outputs)


def _triton_config(network: str, name: str, graph: onnx.ModelProto) -> str:
    """NVIDIA's ONNX backend refuses a -1 in `dims` where the graph has a fixed width."""
    template = "reranker" if network in layout.RERANKERS else network
    path = resources.files("muse_training") / layout.REPOSITORY / template / "config.pbtxt"
    config = path.read_text().replace(f'name: "{template}"', f'name: "{name}"', 1)
    for tensor in (*graph.graph.input, *graph.graph.output):
        dims = ", ".join(
            str(axis.dim_value or -1) for axis in tensor.type.tensor_type.shape.dim[1:]
        )
        config = re.sub(rf'(name: "{tensor.name}",.* dims: )\[.*]', rf"\1[ {dims} ]", config)
    return config


def _probes(muse: Muse, training_set: TrainingSet) -> Floats:
    rng = np.random.default_rng(0)
    # One pair a seeker, so that keen applicants do not stand for everyone.
    shuffled = rng.permutation(len(training_set.pairs))
    _, firsts = np.unique(training_set.pairs.seekers[shuffled], return_index=True)
    rows = rng.permutation(shuffled[firsts])[:_SEEKERS_BEHIND_PROBES]
    segment = index_training_set(Tower(muse, "ad").embed, training_set)
    queries = pair_queries(Tower(muse, "seeker").embed, training_set, segment, rows, rng)
    return synthetic_probes(np.stack([query.vector for query in queries]))
