"""Hosts in network namespaces, joined by veth to a bridge in one more, with no route out.

The namespaces have no names and end with their processes, so even a killed test leaves none behind.
Faults are made on the bridge, where neither end's kernel sees them: a packet just never arrives.
"""

import contextlib
import itertools
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import trustme

from muse_jobs import Tls
from muse_jobs.cli.processes import child

_HOSTS_FILE_BYTES = 4_096
_SWITCH = """
link add bridge up type bridge
link add void up type veth peer name void-end
link set void-end up
tuntap add slow mode tap
link set slow up master bridge txqueuelen 10000
link set slow type bridge_slave learning off flood off
"""


@dataclass(frozen=True)
class Namespace:
    pid: int

    @property
    def entering(self):
        """The words to put before a command."""
        return ["nsenter", f"--target={self.pid}", "--net", "--mount", "--wd=."]

    def run(self, *command, lines=None):
        subprocess.run([*self.entering, *map(str, command)], input=lines, text=True, check=True)


@dataclass(frozen=True)
class Host(Namespace):
    name: str
    ip: str
    tls: Tls


class Network(contextlib.ExitStack):
    """Every host looks names up in one hosts file, and nowhere else."""

    def __init__(self, folder):
        super().__init__()
        self._folder, self._authority, self._rules = folder, trustme.CA(), itertools.count(1)
        self.hosts, self._names = {}, {"localhost": ["127.0.0.1"]}
        self._authority.cert_pem.write_to_path(folder / "ca.pem")
        self._settings = {
            "hosts": "",
            "host.conf": "multi on\n",
            "nsswitch.conf": "hosts: files\n",
            "resolv.conf": "nameserver 127.0.0.1\n",
        }
        for name, content in self._settings.items():
            (folder / name).write_text(content)
        self._switch = Namespace(self._new_namespace())
        self._switch.run("ip", "-batch", "-", lines=_SWITCH)

    def add(self, name, *shared_names):
        """Its certificate is good for its own name and the shared ones."""
        ip = f"192.0.2.{len(self.hosts) + 1}"
        issued = self._authority.issue_cert(name, *shared_names)
        tls = Tls(*(self._folder / file for file in ("ca.pem", f"{name}.pem", f"{name}.key")))
        issued.cert_chain_pems[0].write_to_path(tls.certificate)
        issued.private_key_pem.write_to_path(tls.key)
        self.hosts[name] = host = Host(self._new_namespace(), name, ip, tls)
        link = f"link add {name} up master bridge type veth peer name eth0 netns {host.pid}"
        self._switch.run("ip", *link.split())
        self._switch.run("tc", "qdisc", "add", "dev", name, "ingress")
        setup = f"link set lo up\naddress add {ip}/24 dev eth0\nlink set eth0 up\n"
        host.run("ip", "-batch", "-", lines=setup)
        for file in self._settings:
            if Path("/etc", file).exists():
                host.run("mount", "--no-mtab", "--bind", self._folder / file, f"/etc/{file}")
        self.point(name, name)
        return host

    def point(self, name, *hosts):
        """In one write of a fixed length, since a mounted file cannot be replaced."""
        self._names[name] = [self.hosts[each].ip for each in hosts]
        lines = "".join(f"{ip} {each}\n" for each, ips in self._names.items() for ip in ips)
        with (self._folder / "hosts").open("r+") as file:
            file.write(lines.ljust(_HOSTS_FILE_BYTES, "\n"))

    def cut(self, *links):
        """Drops what the first host of each pair sends to the second."""
        rules = [(source, f"{self.hosts[target].ip}/32") for source, target in links]
        return self._redirected(rules, "void")

    def isolated(self, name):
        """To the others, this is a host that has lost its power."""
        others = [each for each in self.hosts if each != name]
        return self.cut(*((name, each) for each in others), *((each, name) for each in others))

    @contextlib.contextmanager
    def degraded(self, seconds, loss):
        """Of every packet. It needs no netem, which small kernels lack."""
        program = Path(__file__).with_name("delay_line.py")
        command = [*self._switch.entering, sys.executable, program, "slow", str(seconds), str(loss)]
        with child(command) as line:
            assert line.stdout.readline()
            with self._redirected([(name, "0.0.0.0/0") for name in self.hosts], "slow"):
                yield

    @contextlib.contextmanager
    def _redirected(self, rules, device):
        places = {f"dev {port} ingress prio {next(self._rules)}": to for port, to in rules}
        action = f"action mirred egress redirect dev {device}"
        adding = (
            f"filter add {place} protocol ip u32 match ip dst {to} {action}\n"
            for place, to in places.items()
        )
        self._switch.run("tc", "-batch", "-", lines="".join(adding))
        try:
            yield
        finally:
            removing = "".join(f"filter delete {place}\n" for place in places)
            self._switch.run("tc", "-batch", "-", lines=removing)

    def _new_namespace(self):
        command = "unshare", "--net", "--mount", "sh", "-c", "echo ready; exec sleep infinity"
        holder = self.enter_context(child(command))
        assert holder.stdout.readline(), "this kernel or container allows no new namespace"
        return holder.pid
