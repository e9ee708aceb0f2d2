"""A network's Triton configuration: its signature, then the settings in `model_repository/`."""

from importlib import resources

from muse_jobs.model.folder import REPOSITORY, Model
from muse_jobs.model.runtimes import MAX_BATCH
from muse_jobs.model.signature import RERANKERS, TITLE_ENCODER
from muse_jobs.schema.stored_names import stored_name

_TYPES = {"float32": "TYPE_FP32", "int64": "TYPE_INT64"}


def triton_config(model: Model, network: str) -> str:
    lines = [f'name: "{model.network_name(network)}"', f"max_batch_size: {MAX_BATCH}"]
    own = model.signature.networks[network]
    for role, tensors in (("input", own.inputs), ("output", own.outputs)):
        for name, tensor in tensors.items():
            described = f"data_type: {_TYPES[tensor.dtype]}, dims: {list(tensor.shape)}"
            lines.append(f'{role} {{ name: "{stored_name(name)}", {described} }}')
    kind = "reranker" if network in RERANKERS else network if network == TITLE_ENCODER else "tower"
    templates = resources.files("muse_training") / REPOSITORY
    lines += [(templates / f"{name}.pbtxt").read_text() for name in ("every_network", kind)]
    return "\n".join(lines)
