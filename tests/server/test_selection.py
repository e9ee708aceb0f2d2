"""How a release's shards are divided among shard servers."""

from hypothesis import given
from hypothesis import strategies as st

from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.partitioning import ANYWHERE_SHARD, Partitioning
from muse_jobs.index.routing import Coverage
from muse_jobs.index.snapshot import ShardEntry, ShardList
from muse_server.shard.selection import Selection


def shares_of(shards, count):
    """`shards` has each one's ads and map cells."""
    entries = {
        name: ShardEntry(
            folder=name,
            ads=ads,
            coverage=Coverage(
                shard=name, regions=[], cells=cells, has_remote=False, has_placeless=False
            ),
        )
        for name, (ads, cells) in shards.items()
    }
    partitioning = Partitioning(cuts={name: [] for name in shards})
    listing = ShardList(
        model_id="", log_offset=LogOffset(epoch=""), partitioning=partitioning, shards=entries
    )
    return [set(Selection((), share + 1, count).of(listing)) for share in range(count)]


def test_neighbours_stay_together_and_every_server_gets_a_small_anywhere():
    towns = {"a": 0, "c": 1, "e": 2, "b": 3, "d": 4, "f": 5}
    shards = {name: (100, [(45, east)]) for name, east in towns.items()}
    shares = shares_of(shards | {ANYWHERE_SHARD: (20, [])}, 3)
    assert shares == [{*pair, ANYWHERE_SHARD} for pair in ("ac", "eb", "df")]
    shares = shares_of(shards | {ANYWHERE_SHARD: (200, [])}, 2)
    assert sum(ANYWHERE_SHARD in share for share in shares) == 1


CELLS = st.lists(st.tuples(st.integers(-80, 80), st.integers(-180, 180)), max_size=2)


@given(
    st.lists(st.tuples(st.integers(1, 1_000), CELLS), min_size=1, max_size=12), st.integers(1, 7)
)
def test_each_shard_has_one_server_and_no_server_idles_needlessly(shards, count):
    named = {str(number): shard for number, shard in enumerate(shards)}
    shares = shares_of(named, count)
    assert sorted(name for share in shares for name in share) == sorted(named)
    assert sum(map(bool, shares)) == min(count, len(shards))
