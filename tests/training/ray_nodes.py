"""A Ray cluster in network namespaces, laid out as in `rayjob.yaml`: the head takes no work."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from muse_jobs.cli.processes import child, muse_command
from muse_training.cluster.session import private_home

_RAY = Path(sys.executable).with_name("ray")
_PORT = 6379
_SEVERAL_NODES = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
# When the outermost process dies, the kernel kills all that it started, as in a crash.
_OWN_PROCESSES = "setpriv", "--pdeathsig=KILL", "unshare", "--pid", "--kill-child", "--mount-proc"


class RayNodes(contextlib.ExitStack):
    """The hosts share the test's files. Each has its own disk for temporary ones, and one CPU."""

    def __init__(self, network, folder):
        super().__init__()
        self._network, self._running = network, {}
        # Pytest's folders have names too long for Ray's sockets.
        self._disk = self.enter_context(tempfile.TemporaryDirectory())
        self._environment = private_home(folder) | {
            "TMPDIR": self._disk,
            "RAY_TMPDIR": self._disk,
            "RAY_USAGE_STATS_ENABLED": "0",
            "PYTHONUNBUFFERED": "1",
            _SEVERAL_NODES: "0",
        }

    def start_head(self):
        self._start(
            "head", "--head", f"--port={_PORT}", "--num-cpus=0", "--include-dashboard=false"
        )

    def join(self, name):
        self._start(name, f"--address={self._address}", "--num-cpus=1", **{_SEVERAL_NODES: "1"})

    def kill(self, name):
        self._running[name].kill()

    @contextlib.contextmanager
    def muse(self, *arguments, folder, **variables):
        """Runs a command on the head, in a `folder` that is not the nodes' working directory."""
        entering = *self._network.hosts["head"].entering, "env", f"--chdir={folder}"
        command = [*entering, *muse_command(*arguments, "--address", self._address)]
        environment = self._environment | variables
        with child(command, environment=environment, stderr=subprocess.STDOUT) as process:
            yield process

    @property
    def _address(self):
        return f"{self._network.hosts['head'].ip}:{_PORT}"

    def _start(self, name, *options, **variables):
        if not (host := self._network.hosts.get(name)):
            host = self._network.add(name)
            host.run("mount", "--no-mtab", "--types=tmpfs", "tmpfs", self._disk)
            # A node that joins asks the kernel for its route to this address. Here that is itself.
            host.run("ip", "route", "add", "local", "8.8.8.8", "dev", "lo", "src", host.ip)
        command = [*host.entering, *_OWN_PROCESSES, os.fspath(_RAY), "start", "--block", *options]
        command += [f"--node-ip-address={host.ip}", "--object-store-memory=200000000"]
        node = self.enter_context(child(command, environment=self._environment | variables))
        self.callback(node.kill)
        self._running[name] = node
        assert any("Ray runtime started" in line for line in node.stdout), f"{name} did not start"
