"""`muse check-triton`: any Triton server beside the CPU runtime."""

from contextlib import closing

from tritonclient.grpc import InferenceServerClient
from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup
from tritonclient.utils import InferenceServerException
from typer import echo

from muse_jobs.client.connection import Tls
from muse_jobs.errors import UnavailableError, first_line
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes.comparison import Trial, compare, table_of
from muse_jobs.model.runtimes.triton import TIMEOUT_SECONDS, TritonRuntime, open_client
from muse_server.triton.loading import Upload


def check_server(
    model: Model, url: str, trial: Trial, *, tls: Tls | None, shared_memory: bool
) -> bool:
    """Whether every network agreed with the CPU at every batch size."""
    Upload(model).send(url, tls)
    with (
        open_client(url, tls) as client,
        closing(TritonRuntime(model, client, shared_memory=shared_memory)) as runtime,
    ):
        version, devices = _describe(model, client)
        comparisons = list(compare(model, runtime, trial))
    sharing = "with" if runtime.shares_memory else "without"
    echo(f"Triton {version} at {url}, {sharing} shared memory; the median of {trial.calls} calls")
    echo(table_of(comparisons, devices))
    failed = list(dict.fromkeys(each.network for each in comparisons if not each.passed))
    echo(f"differs from the CPU: {', '.join(failed)}" if failed else "agrees with the CPU")
    return not failed


def devices_of(config: ModelConfig) -> str:
    """Triton has replaced KIND_AUTO with the devices that it found."""
    return " + ".join(
        f"GPU {','.join(map(str, group.gpus))}"
        if group.kind == ModelInstanceGroup.KIND_GPU
        else ModelInstanceGroup.Kind.Name(group.kind).removeprefix("KIND_")
        for group in config.instance_group
    )


def _describe(model: Model, client: InferenceServerClient) -> tuple[str, dict[str, str]]:
    """The server's version, and each network's devices."""
    try:
        version = client.get_server_metadata(client_timeout=TIMEOUT_SECONDS).version
        replies = {
            network: client.get_model_config(
                model.network_name(network), client_timeout=TIMEOUT_SECONDS
            )
            for network in model.networks
        }
    except InferenceServerException as error:
        raise UnavailableError(f"Triton failed: {first_line(error)}") from error
    return version, {network: devices_of(reply.config) for network, reply in replies.items()}
