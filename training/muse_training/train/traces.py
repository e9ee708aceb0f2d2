"""Traced networks, kept in the cache, since tracing takes ten times as long as the rest of export.

A trace holds no weights, so it serves every model with the same layers.
"""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import onnx
from torch import Tensor, nn

from muse_jobs.environment import cache_home
from muse_jobs.model.signature import Network
from muse_training import models
from muse_training.models.bags import BagEmbedding
from muse_training.models.onnx_export import trace, with_weights
from muse_training.occupations.cache import cache_key, cached_folder, forget_unused

_FILE = "trace.onnx"
_LIBRARIES = "muse-jobs", "onnx", "onnxscript", "torch"
_UNTRACED = {"training", "num_embeddings", "p", "id_dropout"}


def exported(module: nn.Module, network: Network) -> onnx.ModelProto:
    sources = sorted(Path(models.__file__).parent.rglob("*.py"))
    key = cache_key(
        [*map(version, _LIBRARIES)], [*map(Path.read_bytes, sources)], network, [*_layers(module)]
    )

    def build(draft: Path) -> None:
        onnx.save(trace(module, network), draft / _FILE)

    folder = cached_folder(cache_home() / "traces" / key, build)
    forget_unused(folder.parent)
    return with_weights(onnx.load(folder / _FILE), module)


def _layers(module: nn.Module) -> Iterator[object]:
    """All that decides the steps. A table is only looked up, so its length does not."""
    for name, layer in module.named_modules():
        yield name, type(layer)
        for field, value in vars(layer).items():
            if not field.startswith("_") and field not in _UNTRACED:
                yield field, value.tolist() if isinstance(value, Tensor) else value
        first_axis = int(isinstance(layer, BagEmbedding | nn.Embedding))
        for weight in (*layer.parameters(recurse=False), *layer.buffers(recurse=False)):
            yield weight.shape[first_axis:], weight.dtype
