"""`muse serve`: what it starts, starts again and stops."""

import asyncio
import shutil
import socket

import pytest

from muse_jobs import Client, Seeker, UnavailableError
from muse_jobs.cli.processes import serving
from muse_jobs.schema.messages import to_message
from muse_server.cluster import heartbeat
from muse_server.cluster.workers import Workers
from tests.server.harness import SHAPES, Traffic, attempt, eventually, ids_of
from tests.support import TODAY, InProcess, family, muse, refusal, survivors

pytestmark = pytest.mark.slow


@pytest.fixture
def release(model, few_shards, tmp_path):
    return model.folder, few_shards, "--database", tmp_path / "muse.sqlite", "--at", TODAY


def child_of(process, name):
    return next(each for each in family(process) if name in (each.name(), *each.cmdline()))


def test_serve_takes_a_ranker_and_the_url_of_a_running_triton(
    release, triton_url, model, few_shards, seekers
):
    options = "--runtime=triton", "--triton-url", triton_url, "--ranker=preferences"
    with serving(*release, *options) as (process, address), Client(address) as client:
        answers = [client.recommend(to_message(Seeker, row)) for row in seekers[:20].to_dicts()]
        paths = {part.path for each in family(process) for part in each.memory_maps()}
    assert not [path for path in paths if "onnxruntime" in path]
    expected = InProcess(model, few_shards).ad_ids(seekers[:20], ranker="preferences")
    assert [*map(ids_of, answers)] == expected
    with Client(address) as client, pytest.raises(UnavailableError):
        client.recommend(Seeker())


def test_serve_restarts_a_dead_child_and_leaves_none_when_killed_outright(release):
    options = "--shard-servers=1", "--replicas=2"
    with serving(*release, *options) as (process, address), Client(address, timeout=60) as client:
        with Traffic.of_seekers(client, require_complete=True) as traffic:
            (dead := child_of(process, "shard-server")).kill()
            eventually(lambda: not dead.is_running() and len(family(process)) == 4)
        assert traffic.errors == []
        child_of(process, "gateway").kill()
        eventually(lambda: (status := attempt(client.status)) and both_serve(status))
        processes = family(process)
        process.kill()
    assert survivors(processes) == []


def test_serve_replaces_each_child_that_freezes_and_no_other(release):
    options = "--runtime=triton", "--shard-servers=1", "--replicas=2"
    with serving(*release, *options) as (process, address), Client(address, timeout=5) as client:
        before = ids_of(eventually(lambda: attempt(client.recommend, Seeker())))
        frozen = [child_of(process, name) for name in ("gateway", "shard-server", "tritonserver")]
        (healthy,) = {each for each in family(process) if "shard-server" in each.cmdline()} - {
            *frozen
        }
        for each in frozen:
            each.suspend()
        assert survivors(frozen, 90) == []
        eventually(lambda: (status := attempt(client.status)) and both_serve(status))
        assert ids_of(eventually(lambda: attempt(client.recommend, Seeker()))) == before
        assert healthy.is_running()


@pytest.mark.parametrize("stuck", ["event loop", "model", "database"])
def test_a_stuck_thread_stops_the_heartbeat_unless_it_waits_for_the_database(stuck, monkeypatch):
    monkeypatch.setattr(heartbeat, "_STUCK_SECONDS", 0)

    async def beats():
        if stuck != "event loop":
            return await Workers(stuck, may_hang=stuck == "database").run(heartbeat.is_alive)
        watching = asyncio.create_task(heartbeat.watch_event_loop())
        await asyncio.sleep(0)
        return not watching.done() and heartbeat.is_alive()

    assert asyncio.run(beats()) == (stuck == "database")
    assert heartbeat.is_alive()


def both_serve(status):
    return [each.state == each.SERVING for each in status.shards[0].replicas] == [True, True]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_dead_triton_is_unavailable_until_serve_has_restarted_it(release, shape):
    with (
        serving(*release, "--runtime=triton", "--tier=2", SHAPES[shape]) as (process, address),
        Client(address, timeout=60) as client,
    ):
        before, processes = ids_of(client.recommend(Seeker())), family(process)
        with Traffic.of_seekers(client, require_complete=True) as traffic:
            child_of(process, "tritonserver").kill()
            eventually(lambda: traffic.errors)
            traffic.go_on()
        assert {type(error) for error in traffic.errors} == {UnavailableError}
        messages = {str(error) for error in traffic.errors}
        assert "the model is unavailable; try again" in messages
        assert "127.0.0.1" not in "".join(messages)
        assert all(ids_of(answer) == before for answer in traffic.results)
        processes += family(process)
        process.kill()
    assert survivors(processes) == []


def test_a_damaged_snapshot_is_refused_by_name(model, shards, tmp_path):
    copy = shutil.copytree(shards, tmp_path / "shards")
    path = next(copy.glob("*/segment.vectors.npy"))
    path.write_bytes(b"")
    for command in ("serve", "shard-server"):
        line = refusal(command, model.folder, copy, "--port", 0)
        assert line.startswith(f"error: {path}: the snapshot is damaged")


def test_several_gateways_answer_on_one_port(release):
    with serving(*release, "--gateways=2", "--shard-servers=1") as (process, address):
        ports = [
            {each.laddr.port for each in gateway.net_connections() if each.status == "LISTEN"}
            for gateway in family(process)
            if "gateway" in gateway.cmdline()
        ]
        assert ports == [{int(address.rpartition(":")[2])}] * 2
        with Client(address) as client:
            assert len(client.recommend(Seeker()).matches) == 10


@pytest.mark.parametrize("gateways", [1, 2])
def test_a_port_in_use_is_reported(release, gateways):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        result = muse("serve", *release, "--port", port, "--gateways", gateways)
    assert result.returncode == 1
    assert "is the port in use?" in result.stderr
    assert "Traceback" not in result.stderr
