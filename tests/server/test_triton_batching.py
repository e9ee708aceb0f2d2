"""What Triton does with calls that wait, by its own statistics.

The backend is given a gate. While a call is held at it, later calls queue.
"""

import contextvars
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from muse_jobs import DeadlineExceededError, Filter, Seeker
from muse_jobs.model.runtimes import DEADLINE
from muse_jobs.model.runtimes.samples import sample_inputs
from muse_jobs.model.runtimes.triton import TritonRuntime, open_client
from muse_server.triton.installation import Installation
from muse_server.triton.process import local_triton
from tests.server.harness import Cluster, eventually, free_port
from tests.server.test_observability import fetch

pytestmark = pytest.mark.slow


GATE = """
import time
ungated = TritonPythonModel.execute

def execute(self, requests):
    gate = Path(__file__).with_name(Path(triton.get_model_dir()).parent.name)
    while gate.exists():
        gate.with_suffix(".reached").touch()
        time.sleep(0.01)
    return ungated(self, requests)

TritonPythonModel.execute = execute
"""
TIMEOUTS = """dynamic_batching {
  default_queue_policy { default_timeout_microseconds: 60000000, allow_timeout_override: true }
}"""
"""For `muse1`, so that Triton acts on the deadline that it is told."""


@pytest.fixture(scope="module")
def triton(model, tmp_path_factory):
    installed = Path(Installation().command[1].partition("=")[2])
    backends, port = tmp_path_factory.mktemp("backends"), free_port()
    (backends / "python").symlink_to(installed / "python")
    (gates := backends / "onnxruntime").mkdir()
    (gates / "model.py").write_text((installed / "onnxruntime/model.py").read_text() + GATE)
    repository = shutil.copytree(model.repository, backends / "models")
    timed = repository / model.network_name("muse1") / "config.pbtxt"
    timed.write_text(timed.read_text().replace("dynamic_batching { }", TIMEOUTS))
    flags = f"--backend-directory={backends}", "--allow-metrics=true", f"--metrics-port={port}"
    with local_triton(repository, *flags) as (_, url), open_client(url, None) as client:
        yield SimpleNamespace(gates=gates, url=url, client=client, metrics_port=port)


@pytest.fixture(scope="module")
def clients(model, few_shards, triton):
    """Of two gateways, each with a shard server of its own on the one Triton."""
    with Cluster(model, few_shards) as cluster:
        servers = [cluster.shard_server(f"--triton-url={triton.url}") for _ in range(2)]
        gateways = [cluster.gateway([server]) for server in servers]
        yield cluster, gateways


@contextmanager
def busy(triton, model, network):
    """Holds a call at the gate. Yields counters of what becomes of the calls after it."""
    name, client = model.network_name(network), triton.client

    def counts():
        (own,) = client.get_inference_statistics(name).model_stats
        return np.array([own.inference_stats.success.count, own.execution_count])

    def metric(start):
        lines = fetch(triton.metrics_port, "metrics").splitlines()
        (line,) = (each for each in lines if re.match(start, each) and f'"{name}"' in each)
        return int(line.split()[-1])

    gate, before = triton.gates / name, counts() + 1
    with closing(TritonRuntime(model, client)) as runtime, ThreadPoolExecutor() as thread:
        gate.touch()
        try:
            held = thread.submit(runtime.run, network, sample_inputs(model, network, 1))
            eventually(gate.with_suffix(".reached").exists)
            yield SimpleNamespace(
                queued=partial(metric, "nv_inference_pending_request_count{"),
                refused=partial(metric, 'nv_inference_request_failure{.*reason="REJECTED"'),
                calls_and_batches=lambda: [*counts() - before],
            )
        finally:
            gate.unlink()
        held.result()
    gate.with_suffix(".reached").unlink()


def test_lists_of_different_lengths_from_two_processes_share_a_batch(model, triton, clients):
    cluster, gateways = clients
    asks = [
        lambda: cluster.client(gateways[0]).recommend(Seeker()),
        lambda: cluster.client(gateways[1]).recommend(
            Seeker(), filter=Filter(regions=["region-02"])
        ),
    ]
    alone = [ask().matches for ask in asks]
    with ThreadPoolExecutor() as threads:
        with busy(triton, model, "muse2") as network:
            answers = [threads.submit(ask) for ask in asks]
            eventually(lambda: network.queued() == 2)
        assert [each.result().matches for each in answers] == alone and alone[0] != alone[1]
    eventually(lambda: network.calls_and_batches() == [2, 1], seconds=10)


def test_one_process_has_several_calls_in_flight(model, triton):
    calls = [sample_inputs(model, "muse2", rows) for rows in (1, 2, 3)]
    with closing(TritonRuntime(model, triton.client)) as runtime:
        with busy(triton, model, "muse2") as network:
            answers = runtime.run_each("muse2", calls)
            eventually(lambda: network.queued() == 3)
        assert [len(each["scores"]) for each in answers] == [1, 2, 3]
    eventually(lambda: network.calls_and_batches() == [3, 1], seconds=10)


def test_bags_of_different_lengths_share_a_batch(model, triton, training_set):
    calls = [training_set.ads[row : row + 1].tower_inputs() for row in range(4)]
    assert len({tuple(each.shape for each in call.values()) for call in calls}) > 1
    with closing(TritonRuntime(model, triton.client)) as runtime:
        with busy(triton, model, "ad_tower") as network:
            answers = runtime.run_each("ad_tower", calls)
            eventually(lambda: network.queued() == 4)
        assert len([*answers]) == 4
    eventually(lambda: network.calls_and_batches() == [4, 1], seconds=10)


def test_a_callers_deadline_reaches_triton(model, triton, clients):
    cluster, (gateway, _) = clients
    with busy(triton, model, "muse1") as network:
        with pytest.raises(DeadlineExceededError):
            cluster.client(gateway, timeout=2).recommend(Seeker(), ranker="muse1")
        # With no deadline, Triton would keep it for ten seconds.
        eventually(lambda: network.refused() == 1, seconds=6)
    assert cluster.client(gateway).recommend(Seeker(), ranker="muse1").matches
    eventually(lambda: network.calls_and_batches() == [1, 1], seconds=10)


def test_a_call_is_not_sent_after_its_deadline(model, triton):
    def late():
        DEADLINE.set(0)
        return [*runtime.run_each("muse2", [sample_inputs(model, "muse2", 1)] * 2)]

    with closing(TritonRuntime(model, triton.client)) as runtime:
        with busy(triton, model, "muse2") as network, pytest.raises(DeadlineExceededError):
            contextvars.copy_context().run(late)
        assert network.queued() == 0
    eventually(lambda: network.calls_and_batches() == [0, 0], seconds=10)
