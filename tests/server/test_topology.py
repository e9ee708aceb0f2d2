import asyncio
import socket

import pytest

from muse_jobs import InvalidInputError
from muse_server.cluster.discovery import Topology


def addresses_of(topology):
    return sorted(endpoint.address for endpoint in asyncio.run(topology.endpoints()))


def test_a_name_stands_for_its_addresses_as_they_change_and_outlasts_a_failed_look_up(monkeypatch):
    records = ["127.0.0.2"]

    def look_up(host, port, **_):
        if not records:
            raise socket.gaierror(socket.EAI_AGAIN, "no answer")
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (ip, port)) for ip in records]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    topology = Topology(["shards.test:50061"], None)
    assert addresses_of(topology) == ["127.0.0.2:50061"]
    records[:] = "127.0.0.3", "::1"
    assert addresses_of(topology) == ["127.0.0.3:50061", "[::1]:50061"]
    records.clear()
    assert addresses_of(topology) == ["127.0.0.3:50061", "[::1]:50061"]


def test_a_name_that_no_longer_exists_has_no_addresses(monkeypatch):
    def look_up(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "no such name")

    topology = Topology(["127.0.0.2:50061"], None)
    assert addresses_of(topology) == ["127.0.0.2:50061"]
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    assert addresses_of(topology) == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "must hold just shard_servers"),
        ("shard_servers = []", "must hold just shard_servers"),
        ('shard_server = ["127.0.0.1:1"]', "must hold just shard_servers"),
        ('shard_servers = ["127.0.0.1"]', "'127.0.0.1' is not host:port"),
        ('shard_servers = ["127.0.0.1:70000"]', "is not host:port"),
        ("shard_servers = [", "cannot be read as TOML"),
    ],
)
def test_a_wrong_file_is_refused_at_the_start_and_ignored_later(content, cause, tmp_path):
    path = tmp_path / "topology.toml"
    path.write_bytes(b'\xef\xbb\xbfshard_servers = [\r\n"127.0.0.1:1",\r\n]\r\n')
    topology = Topology([], path)
    path.write_text(content)
    assert addresses_of(topology) == ["127.0.0.1:1"]
    with pytest.raises(InvalidInputError, match=cause):
        Topology([], path)
