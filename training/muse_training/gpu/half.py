"""`muse half-precision`: a copy of a model whose rerankers multiply in float16."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

import numpy as np
import onnx
from onnxruntime.transformers.onnx_model import OnnxModel

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.files import new_folder
from muse_jobs.io.manifest import write_manifest
from muse_jobs.model.folder import (
    CALIBRATION_FILE,
    KIND,
    MEASURED_FOLDER,
    REPOSITORY,
    Model,
    ModelCard,
)
from muse_jobs.model.signature import RERANKERS, TITLE_ENCODER
from muse_training.datasets import trained_pairs
from muse_training.models.calibration_queries import synthetic_queries
from muse_training.train.repository import write_repository

_PRODUCTS = {"MatMul", "Gemm", "Einsum"}


def write_half_model(model: Model, out: Path) -> Model:
    """The copy has an id of its own, so that it is evaluated and rolled out like any model."""
    if model.card.half_precision:
        raise InvalidInputError(f"{model.folder}: already in half precision")
    if out.resolve().is_relative_to(model.folder):
        raise InvalidInputError(f"{out}: inside the model, which is immutable")
    with new_folder(out) as draft:
        left_out = shutil.ignore_patterns(REPOSITORY, trained_pairs.INSIDE_FORMAT_1)
        shutil.copytree(model.folder, draft, ignore=left_out, dirs_exist_ok=True)
        if (model.folder / trained_pairs.INSIDE_FORMAT_1).exists():
            # In format 1, the calibration queries are real seekers.
            np.save(draft / CALIBRATION_FILE, synthetic_queries(model.calibration_queries))
        if model.measured_stage:
            _write_halved(model.measured_stage, draft / MEASURED_FOLDER)
        card = _write_halved(model, draft)
        with suppress(trained_pairs.UnknownPairsError):  # A copy on a server needs none.
            hashes = trained_pairs.read_trained_pairs(model)
            trained_pairs.keep_trained_pairs(Model(out.resolve(), card), hashes)
    return Model.open(out)


def _write_halved(model: Model, folder: Path) -> ModelCard:
    is_served = not model.card.is_measured_stage
    identity = hashlib.sha256(f"{model.card.id} in half precision".encode()).hexdigest()
    changes = {"id": identity[:12], "half_precision": True, "has_packed_rerankers": is_served}
    card = model.card.model_copy(update=changes)
    names = (name for name in model.networks if is_served or name != TITLE_ENCODER)
    graphs = {name: onnx.load(model.network_file(name)) for name in names}
    halved = {name: in_half_precision(graphs[name]) for name in RERANKERS}
    write_repository(Model(folder, card), graphs | halved)
    write_manifest(folder, KIND, card)
    return card


def in_half_precision(network: onnx.ModelProto) -> onnx.ModelProto:
    """A reranker with its products in float16, and its inputs and outputs in float32."""
    # The exporter records a type for each weight, which the converter would change to float16 even
    # where it leaves the weight in float32.
    del network.graph.value_info[:]
    converted = OnnxModel(network)
    converted.convert_float_to_float16(
        use_symbolic_shape_infer=False,
        keep_io_types=True,
        node_block_list=list(_float32_nodes(network.graph)),
    )
    converted.topological_sort(is_deterministic=True)  # The converter puts its casts last.
    onnx.checker.check_model(converted.model, full_check=True)
    return cast(onnx.ModelProto, converted.model)


def _float32_nodes(graph: onnx.GraphProto) -> Iterator[str]:
    """The nodes that an input reaches without passing through a product.

    They include the last sum, which adds the first tier's score. Float16 has steps of 0.008 at a
    score of 10, so converting that sum would make candidates tie.
    """
    reached = {each.name for each in graph.input}
    for node in graph.node:
        if node.op_type not in _PRODUCTS and not reached.isdisjoint(node.input):
            reached.update(node.output)
            yield node.name
