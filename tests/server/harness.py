"""Clusters put together role by role, and traffic to keep them busy."""

import contextlib
import itertools
import json
import socket
import threading
import time
from dataclasses import dataclass
from functools import cached_property
from subprocess import Popen

import psutil

from muse_jobs import Client, MuseError, Seeker
from muse_jobs.cli.processes import PAGE, address_when_ready, child, muse_command
from muse_jobs.v1.admin_pb2 import ReplicaStatus
from tests.support import TODAY

SHAPES = {"whole": "--gateways=2", "split": "--shard-servers=2"}
"""The two shapes of `muse serve`, each with two processes that hold shards."""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, seconds=90):
    """The first true value of `check`. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def attempt(call, *arguments, **options):
    """The answer, or `None` if the call failed."""
    with contextlib.suppress(MuseError):
        return call(*arguments, **options)


def ids_of(answer):
    return [match.ad_id for match in answer.matches]


def serving_replicas(client):
    """By shard, the addresses that the gateway counts on."""
    return {
        shard.shard: {each.address for each in shard.replicas if each.state == each.SERVING}
        for shard in client.status().shards
    }


def is_level(client, position):
    replicas = [each for shard in client.status().shards for each in shard.replicas]
    return all(each.position >= position and each.state != ReplicaStatus.DOWN for each in replicas)


def follow(ads, since, held):
    """Updates the ads `held` by id, as a replica does. Returns its new origin."""
    with ads.changes(since) as changes:
        if changes.whole:
            held.clear()
        held.update((each.ad_id, each.ad) for chunk in changes.chunks for each in chunk)
    for ad_id in [ad_id for ad_id, ad in held.items() if ad is None]:
        del held[ad_id]
    return changes.to


@dataclass
class Role:
    arguments: tuple
    environment: dict
    process: Popen
    _address: str = ""

    @cached_property
    def url(self):
        """Ask before `address`, which is printed after it."""
        return address_when_ready(self.process, self.arguments[0], after=PAGE)

    @property
    def address(self):
        self._address = self._address or address_when_ready(self.process, self.arguments[0])
        return self._address

    def kill(self):
        assert self.address
        self.process.kill()
        self.process.wait()

    @contextlib.contextmanager
    def frozen(self):
        psutil.Process(self.process.pid).suspend()
        try:
            yield
        finally:
            psutil.Process(self.process.pid).resume()


class Cluster(contextlib.ExitStack):
    """Each role is a process of its own, and nothing restarts it but the test."""

    def __init__(self, model, shards, database=None, log=None):
        super().__init__()
        self._model, self._shards, self._log = model, shards, log
        self._shared = (f"--database={database}",) if database else ()
        self._shared += () if log else ("--log-level=error",)

    def shard_server(self, *options):
        return self._start(("shard-server", self._model.folder, self._shards, *options), {})

    def gateway(self, servers, *options, **environment):
        links = [f"--shard-server={server.address}" for server in servers]
        arguments = "gateway", self._model.folder, "--at", TODAY, "--tier=2", *links, *options
        return self._start(arguments, environment)

    def client(self, *gateways, **options):
        target = "ipv4:" + ",".join(gateway.address for gateway in gateways)
        return self.enter_context(Client(target, **{"timeout": 60} | options))

    def restart(self, role):
        """On the port that it had."""
        again = self._start(role.arguments, role.environment, role.address.rpartition(":")[2])
        assert again.address == role.address
        role.process = again.process

    def _start(self, arguments, environment, port=0):
        command = muse_command(*arguments, *self._shared, f"--port={port}")
        errors = self._log and self.enter_context(self._log.open("a")).fileno()
        process = self.enter_context(child(command, environment=environment, stderr=errors))
        return Role(arguments, environment, process)


def write_topology(path, servers):
    draft = path.with_suffix(".draft")
    draft.write_text(f"shard_servers = {json.dumps([server.address for server in servers])}")
    return draft.replace(path)


class Traffic(contextlib.AbstractContextManager):
    """Threads that call `step` with a count until the block ends, and keep what came of it."""

    def __init__(self, step, threads=3):
        self.results, self.errors = [], []
        self._step, self._numbers, self._stop = step, itertools.count(), threading.Event()
        self._threads = [threading.Thread(target=self._run) for _ in range(threads)]

    @classmethod
    def of_seekers(cls, client, **options):
        return cls(lambda _: client.recommend(Seeker(), **options))

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.go_on()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def go_on(self, calls=20):
        """Waits until that many more calls have succeeded."""
        wanted = len(self.results) + calls
        eventually(lambda: len(self.results) >= wanted)

    def _run(self):
        while not self._stop.wait(0.02):
            try:
                self.results.append(self._step(next(self._numbers)))
            except Exception as error:
                self.errors.append(error)
