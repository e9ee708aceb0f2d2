"""Loading a model's networks into Triton through its API.

The files travel in the call, so Triton needs none of our folders, and no folder that moves can
disturb it. A network's name carries its model's id, so releases lie side by side.
"""

import mmap
import random
from collections.abc import Collection

from google.protobuf import json_format, text_format
from tritonclient.grpc import InferenceServerClient
from tritonclient.grpc.model_config_pb2 import ModelConfig
from tritonclient.utils import InferenceServerException

from muse_jobs.client.connection import Tls
from muse_jobs.errors import FailedPreconditionError, UnavailableError, first_line
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes.triton import TIMEOUT_SECONDS, is_refusal, open_client

_LOAD_SECONDS = 300.0
_MARK = "loaded_by_muse"
"""A parameter that backends ignore. Only a network that has it is ever unloaded."""
_NOT_EXPLICIT = "explicit model load / unload is not allowed"


class Upload:
    """A model's networks. Their files are mapped, so they can be sent after the folder has gone."""

    def __init__(self, model: Model) -> None:
        self._networks: dict[str, tuple[str, mmap.mmap]] = {}
        for network in model.triton_networks:
            config = text_format.Parse(model.config_file(network).read_text(), ModelConfig())
            config.parameters[_MARK].string_value = "true"
            with model.network_file(network).open("rb") as file:
                self._networks[model.network_name(network)] = (
                    json_format.MessageToJson(config, preserving_proto_field_name=True),
                    mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ),
                )

    @property
    def names(self) -> Collection[str]:
        return self._networks.keys()

    def send(self, url: str, tls: Tls | None) -> None:
        """Those that Triton lacks. It returns once they are warm."""
        # On a connection of its own, where a large file holds up no request.
        with open_client(url, tls) as client:
            # Processes see a rollout together. In one order, they would all load the same network.
            for name in random.sample([*self._networks], len(self._networks)):
                config, graph = self._networks[name]
                try:
                    if not client.is_model_ready(name, client_timeout=TIMEOUT_SECONDS):
                        files = {"file:1/model.onnx": graph[:]}
                        client.load_model(name, None, config, files, client_timeout=_LOAD_SECONDS)
                except InferenceServerException as error:
                    raise _not_loaded(url, name, error) from error


def was_uploaded(client: InferenceServerClient, name: str) -> bool:
    return _MARK in client.get_model_config(name, client_timeout=TIMEOUT_SECONDS).config.parameters


def _not_loaded(url: str, name: str, error: InferenceServerException) -> Exception:
    if _NOT_EXPLICIT in error.message():
        return FailedPreconditionError(
            f"Triton at {url} has not loaded {name}; start it with --model-control-mode=explicit"
        )
    if is_refusal(error):
        reason = error.message().splitlines()[0].rpartition(" state: ")[2]
        return FailedPreconditionError(f"Triton at {url} refused {name}: {reason}")
    return UnavailableError(f"Triton at {url} failed: {first_line(error)}")
