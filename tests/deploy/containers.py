"""A container's own command line, run as a process. Only paths, hosts and ports are changed."""

import contextlib
import re
import urllib.error
import urllib.request
from collections import defaultdict

from muse_jobs import Ad, Seeker
from muse_jobs.cli.processes import child, muse_command
from tests.deploy.tools import require_reachable
from tests.server.harness import attempt, eventually, free_port, ids_of

_PORT = re.compile(r"(?:(?<=port=)|(?<=127\.0\.0\.1:))\d+")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Pod:
    """Containers that share a network. Each of their ports becomes a free one on loopback."""

    def __init__(self):
        self.ports, self.processes = defaultdict(free_port), []

    def on_loopback(self, arguments):
        return [
            _PORT.sub(lambda port: str(self.ports[int(port[0])]), each).replace(
                "=0.0.0.0", "=127.0.0.1"
            )
            for each in arguments
        ]

    def status_of(self, port, path):
        with contextlib.suppress(urllib.error.URLError), self._open(port, path) as answer:
            return answer.status

    def text_at(self, port, path):
        with self._open(port, path) as answer:
            return answer.read().decode()

    def wait_until(self, probe):
        def passes():
            assert all(each.poll() is None for each in self.processes), "a container has ended"
            return probe()

        eventually(passes)

    def _open(self, port, path):
        return _DIRECT.open(f"http://127.0.0.1:{self.ports[port]}{path}", timeout=30)


class Node(contextlib.ExitStack):
    """`names` stands in for DNS: it has the pods behind each name."""

    def __init__(self):
        super().__init__()
        self.names, self.processes = defaultdict(list), []

    def start(self, pod, command, environment, **options):
        process = self.enter_context(child(command, environment=environment, **options))
        pod.processes.append(process)
        self.processes.append(process)

    def start_muse(self, pod, arguments, mounts, environment):
        arguments = mounted(arguments, mounts)
        require_reachable(arguments)
        own = [each for flag in pod.on_loopback(arguments) for each in self._resolved(flag)]
        self.start(pod, muse_command(*own), environment)

    def _resolved(self, flag):
        if not flag.startswith("--shard-server="):
            return [flag]
        name, port = flag.partition("=")[2].split(":")
        assert self.names[name], f"nothing is named {name}"
        return [f"--shard-server=localhost:{pod.ports[int(port)]}" for pod in self.names[name]]


def mounted(arguments, mounts):
    """With each mount point replaced by its folder."""
    points = re.compile(rf"(?:^|(?<==))(?:{'|'.join(map(re.escape, mounts))})(?=/|$)")
    return [points.sub(lambda point: str(mounts[point[0]]), each) for each in arguments]


def write_and_get_recommended(client, ads):
    """Every one of `ads`, and a new ad, comes back. So each shard is held, and follows the log."""
    client.upsert_ads([Ad(ad_id="fresh", title="baker", region="region-01")])

    def answer():
        found = attempt(client.recommend, Seeker(), page_size=100, require_complete=True)
        return found if found and "fresh" in ids_of(found) else None

    assert set(ids_of(eventually(answer))) == {"fresh", *ads["ad_id"]}
