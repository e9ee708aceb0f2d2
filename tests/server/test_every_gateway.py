"""A rollout, and `muse status`, cover the gateways of every shape that share a catalogue."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from muse_jobs import Client, DeadlineExceededError, FailedPreconditionError, Seeker
from muse_jobs.cli.processes import serving
from muse_jobs.index.methods import SearchMethod
from muse_jobs.model.folder import FEATURES_FILE, Model
from tests.server.harness import Cluster, eventually
from tests.server.test_one_machine import gateways, on_every_process
from tests.support import TODAY, succeed, write_shards

pytestmark = pytest.mark.slow


class OwnCopy:
    """A gateway reads the model on its command line from there, so that one alone can go wrong."""

    def __init__(self, model, folder):
        self.model = Model.open(shutil.copytree(model.folder, folder))
        self._file = folder / FEATURES_FILE
        self._content = self._file.read_bytes()

    def damage(self):
        self._file.unlink()

    def stall(self):
        os.mkfifo(self._file)

    def mend(self):
        self._file.write_bytes(self._content)


def listed(client):
    return {each.process_id for each in client.status().gateways if each.state == each.SERVING}


def test_a_rollout_waits_for_every_live_gateway_and_names_one_that_fails(
    model, few_shards, few_ads, next_model, postgres, tmp_path
):
    next_shards = write_shards(next_model, few_ads, tmp_path / "next", SearchMethod.AUTO)
    database = postgres.new_database()
    options = few_shards, "--database", database, "--at", TODAY
    lone_copy, whole_copy = (OwnCopy(model, tmp_path / name) for name in ("lone", "whole"))
    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(1))

        def serve(own, *shape):
            served = stack.enter_context(serving(own.folder, *options, *shape))
            return served, stack.enter_context(Client(served[1], timeout=120))

        first, asked = serve(model, "--gateways=2")
        asked.roll_out(next_model.folder, next_shards)
        # These start on the second release, so the rollback is their first load of the first.
        whole, _ = serve(whole_copy.model, "--gateways=1")
        split, of_split = serve(model, "--gateways=2", "--shard-servers=1")
        servers = [SimpleNamespace(address=of_split.status().shards[0].replicas[0].address)]
        no_database = stack.enter_context(Cluster(lone_copy.model, few_shards))
        lone, doomed = no_database.gateway(servers), no_database.gateway(servers)
        of_lone, (of_whole,) = no_database.client(lone), gateways(whole[0])
        assert doomed.address
        askers = [on_every_process(stack, *served) for served in (first, whole, split)]

        def models_served():
            answers = [of_lone.recommend(Seeker()), *(each for ask in askers for each in ask())]
            return {each.model_id for each in answers}

        live = {each.pid for served, _ in (first, whole, split) for each in gateways(served)}
        live.add(lone.process.pid)
        for client in (asked, of_split, of_lone):
            eventually(lambda client=client: listed(client) == {*live, doomed.process.pid})
        shown = succeed("status", "--server", lone.address).stdout
        assert all(f" {pid} " in shown for pid in live)

        doomed.kill()
        lone_copy.damage()
        whole_copy.damage()
        remedies = {lone.process.pid: lone_copy.stall, of_whole.pid: whole_copy.mend}
        while remedies:
            with pytest.raises(FailedPreconditionError, match=FEATURES_FILE) as refused:
                asked.roll_back()
            (pid,) = (pid for pid in remedies if f"(process {pid} on " in str(refused.value))
            remedies.pop(pid)()
            assert models_served() == {next_model.card.id}

        with (
            Client(first[1], timeout=5) as hurried,
            pytest.raises(DeadlineExceededError, match=f"gateway {lone.address} .* in time"),
        ):
            hurried.roll_back()
        rollback = threads.submit(asked.roll_back)
        eventually(lambda: listed(asked) == live)
        assert models_served() == {next_model.card.id}
        assert not rollback.done()
        lone_copy.mend()
        status = rollback.result()
        assert models_served() == {model.card.id}
        assert {(each.process_id, each.release_id) for each in status.gateways} == {
            (pid, status.release_id) for pid in live
        }
