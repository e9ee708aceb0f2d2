"""A gateway never goes back to an old release on the word of a server that is out of date."""

import pytest

from muse_server.cluster.releases import Report, Rollout
from muse_server.cluster.replica import Replica
from muse_server.gateway import followed_rollout
from muse_server.gateway.followed_rollout import FollowedRollout


def server(generation, *, is_cut_off=False, catalogue_id="ours"):
    report = Report(
        catalogue_id=catalogue_id,
        rollout=Rollout(generation=generation),
        releases={},
        failures={},
        draining=False,
        triton_unavailable=False,
        catalogue_unavailable=is_cut_off,
    )
    return Replica("127.0.0.1:1", report)


@pytest.mark.parametrize(
    ("servers", "at_first", "later"),
    [
        ([], 5, 5),
        ([server(3), server(6)], 6, 6),
        ([server(3, is_cut_off=True)], 5, 5),
        ([server(6, is_cut_off=True)], 6, 6),
        ([server(3)], 5, 3),  # The catalogue has been restored.
        ([server(3), server(5, is_cut_off=True)], 5, 3),
        ([server(3, is_cut_off=True, catalogue_id="another")], 3, 3),
    ],
)
def test_which_generation_follows_the_fifth(servers, at_first, later, monkeypatch):
    followed = FollowedRollout("model")
    followed.among([server(5)])
    assert followed.among(servers).generation == at_first
    monkeypatch.setattr(followed_rollout, "_GOING_BACK_SECONDS", -1)
    assert followed.among(servers).generation == later
