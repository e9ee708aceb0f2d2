import re
import shutil

import onnx
import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig
from typer import Exit

from muse_jobs import InvalidInputError
from muse_jobs.io.manifest import write_manifest
from muse_jobs.model.folder import KIND, Model
from muse_server.cli.servers import check_triton
from muse_server.triton.check import devices_of
from muse_server.triton.process import local_triton
from muse_training.gpu.half import write_half_model
from tests.support import succeed


def exit_code(model, url, **options):
    with pytest.raises(Exit) as end:
        check_triton(model.folder, url, batch=[3], calls=1, **options)
    return end.value.exit_code


def test_the_command_gives_each_networks_device_latency_and_difference(model, triton_url):
    shown = succeed(
        "check-triton", model.folder, triton_url, "--calls", 1, "--batch", 1, "--batch", 8
    ).stdout
    rows = re.findall(
        r"^(\w+) +(?:CPU|GPU [\d,]+) +(\d+) +[\d.]+ +[\d.]+ +\d\.\de.\d+$", shown, re.M
    )
    assert rows == [(name, size) for name in model.networks for size in ("1", "8")]
    assert shown.endswith("agrees with the CPU\n")


def test_other_weights_under_the_same_name_fail(model, triton_url, tmp_path, capsys):
    other = Model(shutil.copytree(model.folder, tmp_path / "model"), model.card)
    network = onnx.load(other.network_file("muse2"))
    for weights in network.graph.initializer:
        if weights.data_type == onnx.TensorProto.FLOAT:
            scaled = onnx.numpy_helper.to_array(weights) * 1.05
            weights.CopyFrom(onnx.numpy_helper.from_array(scaled, weights.name))
    onnx.save(network, other.network_file("muse2"))
    (other.folder / "manifest.json").unlink()
    write_manifest(other.folder, KIND, other.card)
    assert exit_code(other, triton_url, shared_memory=False) == 3
    assert capsys.readouterr().out.endswith("differs from the CPU: muse2\n")
    assert exit_code(other, triton_url, tolerance=1) == 0


def test_triton_serves_a_half_precision_model(model, tmp_path):
    half = write_half_model(model, tmp_path / "half")
    with local_triton(half.repository) as (_, url):
        assert exit_code(half, url) == 0


def test_options_that_cannot_be_met_are_refused(model, triton_url, tmp_path):
    with pytest.raises(InvalidInputError, match="grpcs://"):
        check_triton(model.folder, triton_url, tls_ca=tmp_path / "ca.pem")
    with pytest.raises(InvalidInputError, match="from 1 to 256"):
        check_triton(model.folder, triton_url, batch=[257])


def test_gpu_instances_are_named_by_their_devices():
    groups = "instance_group [{ kind: KIND_GPU, gpus: [0, 2] }, { kind: KIND_CPU }]"
    assert devices_of(text_format.Parse(groups, ModelConfig())) == "GPU 0,2 + CPU"
