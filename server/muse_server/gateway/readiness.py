"""How far one gateway, with the processes that it searches, is from serving a release."""

from collections.abc import Iterable
from typing import NamedTuple

from muse_server.cluster.releases import Release, Rollout
from muse_server.cluster.replica import Replica
from muse_server.gateway.shards import Shards

ITSELF = "itself"
"""In `loading`: the gateway, and not one of its shard servers."""
_LONGEST_TEXT = 2_000


class Readiness(NamedTuple):
    """The fields are those of a `GatewayReport`."""

    loading: tuple[str, ...] = ()
    failure: str = ""
    unserved: str = ""


def readiness_of(
    replicas: Iterable[Replica], rollout: Rollout, release: Release, shards: Shards
) -> Readiness:
    """A server that is down loads it on its return, and so is not waited for. Nor is one that has
    lost the catalogue, unless no other holds its shards.
    """
    loading, cut_off = list[str](), list[str]()
    for replica in replicas:
        if (report := replica.report) is None or not replica.is_worth_trying or report.draining:
            continue
        if report.rollout.generation == rollout.generation and release.id in report.failures:
            return failed(f"{replica.address}: {report.failures[release.id]}")
        loaded = report.releases.get(release.id)
        if not (loaded and (loaded.is_following or rollout.is_on_trial)):
            (cut_off if report.catalogue_unavailable else loading).append(replica.address)
    if (unserved := shards.unserved) == []:
        return Readiness(tuple(loading))
    names = ", ".join(unserved) if unserved else "any shard"
    return Readiness((*loading, *cut_off), unserved=names[:_LONGEST_TEXT])


def failed(reason: str) -> Readiness:
    return Readiness(failure=reason[:_LONGEST_TEXT])
