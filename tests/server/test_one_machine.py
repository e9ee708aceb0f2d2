"""`muse serve` with no shard servers: several processes on one port, which act as one."""

import asyncio
import shutil
import urllib.error
from collections import Counter
from contextlib import ExitStack, closing, suppress
from unittest import mock

import grpc
import numpy as np
import pytest

from muse_jobs import (
    Ad,
    AsyncClient,
    Client,
    DeadlineExceededError,
    FailedPreconditionError,
    Filter,
    OverloadedError,
    RecommendRequest,
    Seeker,
    UnavailableError,
)
from muse_jobs.cli.processes import serving
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.snapshot import list_shards
from muse_jobs.io.manifest import write_manifest
from muse_jobs.model.folder import RANK_TERMS_FILE
from muse_jobs.v1.recommendation_pb2_grpc import RecommendationServiceStub
from muse_server.api.admin import AdminServicer
from muse_server.catalogue.database import Database
from muse_server.cluster.releases import Release
from muse_server.cluster.rollout_store import RolloutStore
from muse_server.cluster.runtimes import Runtimes
from muse_server.gateway.admission import Admission
from muse_server.gateway.async_catalogue import AsyncCatalogue
from muse_server.gateway.loaded_release import Shared
from muse_server.gateway.machine import Machine
from muse_server.gateway.presence import Presence
from muse_server.gateway.release_manager import ReleaseManager
from muse_server.options import (
    GatewayOptions,
    NetworkOptions,
    Security,
    ServerSettings,
    Siblings,
    Telemetry,
    Triton,
)
from muse_server.shard.loaded_release import LoadedRelease
from muse_server.shard.release_manager import ReleaseManager as ShardManager
from muse_server.telemetry import metrics
from tests.server.harness import Traffic, attempt, eventually, free_port, ids_of, serving_replicas
from tests.server.test_observability import fetch, series
from tests.support import TODAY, family, listeners, survivors, write_shards

pytestmark = pytest.mark.slow
BOTH = {"process 1", "process 2"}


def gateways(process):
    return [each for each in family(process) if "gateway" in each.cmdline()]


def on_every_process(stack, process, address):
    """Stubs with connections of their own, of which each process has some."""
    stubs = []

    def callers(gateway):
        return [each for each in gateway.net_connections() if each.status == "ESTABLISHED"]

    while len(stubs) < 8 or not all(len(callers(each)) > 1 for each in gateways(process)):
        channel = grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)])
        grpc.channel_ready_future(stack.enter_context(channel)).result(60)
        stubs.append(RecommendationServiceStub(channel))
    return lambda **fields: [
        stub.Recommend(RecommendRequest(seeker=Seeker(), **fields), timeout=60) for stub in stubs
    ]


def test_writes_rollouts_and_metrics_cover_every_process(
    model, few_shards, few_ads, next_model, tmp_path
):
    next_shards = write_shards(next_model, few_ads, tmp_path / "next", SearchMethod.AUTO)
    broken = shutil.copytree(next_model.folder, tmp_path / "broken")
    np.savez(broken / RANK_TERMS_FILE, **{k: v * np.nan for k, v in next_model.rank_terms.items()})
    write_manifest(broken, "model", next_model.card)
    metrics_port = free_port()
    options = "--database", tmp_path / "muse.sqlite", "--at", TODAY, "--metrics-port", metrics_port
    with ExitStack() as stack:
        served = stack.enter_context(serving(model.folder, few_shards, *options, "--gateways=2"))
        client = stack.enter_context(Client(served[1], timeout=60))
        ports = {each.port for each in listeners(family(served[0]))}
        assert ports == {metrics_port, int(served[1].rpartition(":")[2])}
        assert serving_replicas(client)["region-01"] == BOTH
        ask_all = on_every_process(stack, *served)
        calls = len(ask_all())
        assert (
            series(fetch(metrics_port, "metrics"), "muse_requests_total")["OK Recommend"] == calls
        )

        scrape = fetch(metrics_port, "metrics")
        assert series(scrape, "muse_lag_seconds") and series(scrape, "process_cpu_seconds_total")

        client.upsert_ads([Ad(ad_id="written", contract="odd")])
        odd = Filter(contracts=["odd"])
        eventually(lambda: all(ids_of(each) == ["written"] for each in ask_all(filter=odd)))
        with pytest.raises(FailedPreconditionError, match="failed its warm-up"):
            client.roll_out(broken, next_shards)
        assert {each.model_id for each in ask_all()} == {model.card.id}
        client.roll_out(next_model.folder, next_shards)
        answers = {(each.model_id, *ids_of(each)) for each in ask_all(filter=odd)}
        assert answers == {(next_model.card.id, "written")}
        client.roll_back()
        assert {each.model_id for each in ask_all()} == {model.card.id}


def test_a_process_that_dies_or_freezes_is_replaced_and_no_write_is_lost(
    model, few_shards, tmp_path
):
    options = "--database", tmp_path / "muse.sqlite", "--at", TODAY, "--gateways=2"
    options += "--metrics-port", (metrics_port := free_port())
    with serving(model.folder, few_shards, *options) as (process, address):
        with Client(address, timeout=60) as client:

            def write_and_ask(number):
                client.upsert_ads([Ad(ad_id=f"written-{number}", contract="odd")])
                client.recommend(Seeker(), require_complete=True)
                return f"written-{number}"

            with Traffic(write_and_ask, threads=1) as traffic:
                for dead in gateways(process):
                    dead.kill()
                    assert survivors([dead]) == []
                    eventually(lambda: len(listening(process, address)) == 2)
                    traffic.go_on()
            assert traffic.errors == []
        frozen, healthy = sorted(gateways(process), key=lambda each: len(listeners([each])))
        eventually(lambda: is_ready(metrics_port))
        frozen.suspend()
        eventually(lambda: not is_ready(metrics_port))  # Which is the healthy one's.
        assert survivors([frozen], 90) == []
        eventually(lambda: is_ready(metrics_port))
        assert healthy.is_running()
        with Client(address, timeout=60) as client:
            eventually(lambda: serving_replicas(client)["region-01"] == BOTH)
            options = {"filter": Filter(contracts=["odd"]), "page_size": 1_000}
            assert set(ids_of(client.recommend(Seeker(), **options))) == set(traffic.results)
        processes = family(process)
        process.kill()
    assert survivors(processes) == []


def is_ready(metrics_port):
    with suppress(urllib.error.HTTPError):
        return fetch(metrics_port, "ready") == ""


def listening(process, address):
    port = int(address.rpartition(":")[2])
    return [each for each in gateways(process) if port in {own.port for own in listeners([each])}]


def test_answers_go_on_even_after_a_restart_and_say_that_they_are_stale_while_the_database_hangs(
    model, few_shards, postgres
):
    options = "--database", postgres.new_database(), "--at", TODAY, "--gateways=1"
    with (
        serving(model.folder, few_shards, *options) as (process, address),
        Client(address) as client,
    ):
        client.upsert_seekers([Seeker(seeker_id="s")])
        with postgres.frozen(), Client(address, timeout=1) as hurried:
            answer = eventually(lambda: (own := client.recommend(Seeker())).stale_regions and own)
            assert len(answer.matches) == 10
            assert {"region-01", "region-02"} <= set(answer.stale_regions)
            with pytest.raises(UnavailableError, match="lag behind"):
                client.recommend(Seeker(), require_complete=True)
            with pytest.raises(DeadlineExceededError):
                hurried.recommend(seeker_id="s")
            (dead,) = gateways(process)
            dead.kill()
            assert survivors([dead]) == []
            answer = eventually(lambda: attempt(client.recommend, Seeker()))
            assert len(answer.matches) == 10 and "region-01" in answer.stale_regions
            assert client.status().shards[0].replicas[0].catalogue_unavailable
        eventually(lambda: attempt(client.recommend, seeker_id="s", require_complete=True))


def test_calls_that_wait_inside_grpc_are_seen_and_refused(model, few_shards, tmp_path):
    """They all arrive while the process is stopped. Taken one at a time, each would find room."""
    metrics_port = free_port()
    options = "--database", tmp_path / "muse.sqlite", "--at", TODAY, "--metrics-port", metrics_port

    async def flood(gateway, address):
        async with AsyncClient(address, timeout=60) as client:
            await client.recommend(Seeker())
            gateway.suspend()
            calls = [asyncio.create_task(client.recommend(Seeker())) for _ in range(300)]
            await asyncio.sleep(0.5)
            gateway.resume()
            return await asyncio.gather(*calls, return_exceptions=True)

    with serving(model.folder, few_shards, *options, "--gateways=1", "--max-requests=20") as served:
        outcomes = asyncio.run(flood(*gateways(served[0]), served[1]))
        counted = series(fetch(metrics_port, "metrics"), "muse_requests_total")
    refused = Counter(map(type, outcomes))[OverloadedError]
    assert 100 < refused == counted["RESOURCE_EXHAUSTED Recommend"]
    assert sum(not isinstance(each, Exception) for each in outcomes) == 300 - refused >= 20


@pytest.mark.parametrize("can_load", [True, False])
def test_a_process_that_starts_during_a_rollout_listens_on_the_new_release_if_it_can_load_it(
    model, few_shards, few_ads, next_model, can_load, tmp_path
):
    """The new release is activated while the old one loads."""
    next_shards = write_shards(next_model, few_ads, tmp_path / "next", SearchMethod.AUTO)
    folder = next_shards if can_load else tmp_path / "lost"
    new = Release.of(next_model, folder, list_shards(next_shards, next_model))
    options = NetworkOptions(), Security(), Telemetry(), Triton()
    settings = ServerSettings(model.folder, 0, str(tmp_path / "db"), *options, shards=few_shards)
    runtimes, follow = Runtimes(Triton(), Security()), LoadedRelease.follow

    def overtaken(loaded, store, at):
        RolloutStore(Database.open(settings.database)).change(lambda now: now.activating(new))
        follow(loaded, store, at)

    async def current(manager):
        machine = Machine(Siblings(tmp_path, 0, 1), manager, Presence(mock.Mock()), None)
        shared = Shared(GatewayOptions(), AsyncCatalogue(None), Admission(10, 0.1), True)
        releases = ReleaseManager(model, machine, runtimes, shared)
        await releases.start()
        tasks = [*map(asyncio.create_task, (machine.watch(), releases.follow()))]
        await asyncio.wait_for(releases.settle(), 90)
        at_first = releases.current
        await asyncio.to_thread(eventually, lambda: new.id in releases.loaded)
        await asyncio.sleep(0.2)
        assert releases.current is at_first
        for task in tasks:
            task.cancel()
        return at_first

    with (
        mock.patch.object(LoadedRelease, "follow", overtaken),
        mock.patch("muse_server.shard.loaded_release.repeat"),
        closing(ShardManager(settings, runtimes)) as manager,
    ):
        loaded = asyncio.run(current(manager))
    assert manager.rollout.active == new
    served = next_model if can_load else model
    assert (loaded.release.model_id, loaded.shards.unserved) == (served.card.id, [])


def test_the_release_metric_has_the_release_of_each_process(model, few_shards, tmp_path):
    options = NetworkOptions(), Security(), Telemetry(), Triton()
    settings = ServerSettings(model.folder, 0, None, *options, shards=few_shards)
    manager = ShardManager(settings, Runtimes(Triton(), Security()))
    first, second = Presence(mock.Mock()), Presence(mock.Mock())
    second.report = second.report.model_copy(update={"release_id": "old", "model_id": "older"})
    Machine(Siblings(tmp_path, 1, 2), manager, second, None)
    releases = mock.Mock(pool=Machine(Siblings(tmp_path, 0, 2), manager, first, None))
    releases.current.release = own = manager.first_release
    AdminServicer(releases, first, mock.Mock(), mock.Mock())
    assert set(metrics.RELEASE.read()) == {(own.id, own.model_id, 1), ("old", "older", 1)}
