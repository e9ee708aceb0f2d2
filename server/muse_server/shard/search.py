"""A shard server's part of a request: retrieving and reranking in the shards that it holds."""

from collections.abc import Sequence

from muse_jobs.errors import UnavailableError
from muse_jobs.index.query import Query
from muse_jobs.ranking.merge import Candidates
from muse_jobs.ranking.rankers import Search
from muse_server.cluster.releases import LAGGING_SECONDS
from muse_server.shard.release_manager import ReleaseManager


def search(
    manager: ReleaseManager,
    release_id: str,
    ranker: str,
    queries: Sequence[tuple[Query, Sequence[str]]],
) -> tuple[list[Candidates], bool]:
    """Each query comes with its shards' names. Also returns whether the server was lagging."""
    loaded, names = manager.releases.get(release_id), {name for _, own in queries for name in own}
    if loaded is None or not names <= loaded.shards.keys():
        raise UnavailableError(f"this server lacks those shards of release {release_id}")
    stale = loaded.lag_seconds > LAGGING_SECONDS  # Read before the views, which may be newer.
    views = {name: loaded.shards[name].view for name in names}
    searches = [
        Search(query, [part for name in own for part in views[name]]) for query, own in queries
    ]
    loaded.note_use(searches[-1].query.at)
    return loaded.rankers[ranker].candidates(searches), stale
