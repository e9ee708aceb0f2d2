import contextlib
import shutil
import socket

import psutil
import pytest

from muse_jobs import Client, DeadlineExceededError, Filter, Seeker, UnavailableError
from muse_jobs.processes import address_when_ready, child, muse_command, serving
from muse_jobs.tables.messages import to_message
from muse_server.triton.process import local_triton
from tests.support import TODAY, family, muse, refusal, survivors


@pytest.fixture
def by_hand(model, shards):
    """A gateway in front of two shard servers, each started with its own command."""
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            return stack.enter_context(child(muse_command(*arguments, "--port=0")))

        servers = [
            start("shard-server", model.folder, shards, f"--shard={name}")
            for name in ("region-01", "region-02")
        ]
        links = [f"--shard-server={address_when_ready(each, 'a server')}" for each in servers]
        gateway = start("gateway", model.folder, *links, "--at", TODAY)
        yield servers, address_when_ready(gateway, "the gateway")


def test_a_frozen_or_dead_shard_gives_partial_answers_that_say_so(by_hand, open_ads):
    (_, second), address = by_hand
    only_second = Filter(regions=["region-02"])
    first_ads = set(open_ads.filter(region="region-01")["ad_id"])

    def assert_partial(answer):
        assert answer.unavailable_regions == ["region-02"]
        assert len({match.ad_id for match in answer.matches} & first_ads) == 10

    with Client(address, timeout=3) as client:
        psutil.Process(second.pid).suspend()
        assert_partial(client.recommend(Seeker()))
        with pytest.raises(DeadlineExceededError):
            client.recommend(Seeker(), filter=only_second)

        psutil.Process(second.pid).resume()
        assert client.recommend(Seeker()).unavailable_regions == []

        second.kill()
        second.wait()
        assert_partial(client.recommend(Seeker()))
        with pytest.raises(UnavailableError, match="no shard in reach"):
            client.recommend(Seeker(), filter=only_second)


def test_serve_takes_the_url_of_a_running_triton(model, shards, triton_url):
    options = "--runtime", "triton", "--triton-url", triton_url, "--at", TODAY
    with serving(model.folder, shards, *options) as (process, address), Client(address) as client:
        assert len(client.recommend(Seeker()).matches) == 10
        paths = {part.path for each in family(process) for part in each.memory_maps()}
        assert not [path for path in paths if "onnxruntime" in path]


@pytest.mark.parametrize("runtime", ["embedded", "triton"])
def test_killing_serve_outright_leaves_no_process(model, shards, runtime):
    with serving(model.folder, shards, "--runtime", runtime) as (process, _):
        processes = family(process)
        process.kill()
    assert len(processes) >= 3
    assert survivors(processes) == []


def test_serve_stops_everything_when_a_child_dies(model, shards):
    with serving(model.folder, shards) as (process, _):
        processes = family(process)
        processes[1].kill()
        assert process.wait(60) == 1
    assert survivors(processes) == []


def test_a_damaged_snapshot_stops_serve_with_one_line(model, shards, tmp_path):
    copy = shutil.copytree(shards, tmp_path / "shards")
    path = next(copy.glob("*/graph.hnsw"))
    path.write_bytes(b"")
    assert refusal("serve", model.folder, copy, "--port", 0).startswith(
        f"error: {path}: the snapshot"
    )


def test_a_dead_triton_is_unavailable_and_its_address_stays_private(model, shards):
    with (
        local_triton(model.repository) as (triton, url),
        serving(model.folder, shards, "--triton-url", url) as (_, address),
        Client(address) as client,
    ):
        triton.terminate()
        triton.wait()
        with pytest.raises(UnavailableError, match=r"^the model is unavailable; try again$"):
            client.recommend(Seeker())


def test_the_preference_based_ranker_can_be_served(model, shards, in_process, seekers):
    options = "--ranker", "preferences", "--at", TODAY
    with serving(model.folder, shards, *options) as (_, address), Client(address) as client:
        answers = [client.recommend(to_message(Seeker, row)) for row in seekers[:20].to_dicts()]
    served = [[match.ad_id for match in answer.matches] for answer in answers]
    assert served == in_process.ad_ids(seekers[:20], ranker="preferences")


def test_a_port_in_use_is_reported(model, shards):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = muse("serve", model.folder, shards, "--port", taken.getsockname()[1])
    assert result.returncode == 1
    assert "is the port in use?" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_client_of_a_stopped_cluster_is_told_it_is_unavailable(model, shards):
    with serving(model.folder, shards) as (_, address):
        pass
    with Client(address) as client, pytest.raises(UnavailableError):
        client.recommend(Seeker())
