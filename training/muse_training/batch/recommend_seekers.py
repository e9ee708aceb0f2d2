"""`muse recommend-seekers`: the seekers' own rankings, turned round and cut to the best an ad."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from muse_jobs.index.searcher import CANDIDATES
from muse_jobs.io.tables.reading import read_table
from muse_jobs.io.writers import require_writable, table_writer
from muse_jobs.ranking.merge import Matches
from muse_jobs.schema.columns import ADS
from muse_training.batch.seekers import Seekers
from muse_training.batch.workers import Workers, match_table
from muse_training.datasets.open_ads import open_on, unexpired


def recommend_seekers_to_file(
    workers: Workers, at: int | None, *, seekers: Path, ads: Path, history: Path | None, out: Path
) -> tuple[int, int]:
    """Returns how many open ads there were, and how many got at least one seeker."""
    require_writable(out, seekers, ads)
    ad_frame = unexpired(at, read_table(ads, ADS))
    everyone = Seekers.of_file(seekers, history, at)
    with workers(ad_frame) as pool:
        top = pool.request.top
        suitors = pool.rank(everyone, "Ranking", CANDIDATES, tabulate=partial(_suitors, top))
        best = _best_of_all(suitors, top)
    ranked = (
        ad_frame.select("ad_id")
        .join(best, "ad_id", maintain_order="left_right")
        .select(
            "ad_id", "seeker_id", rank=pl.int_range(1, pl.len() + 1).over("ad_id"), score="score"
        )
    )
    with table_writer(out) as write:
        write(ranked)
    return len(open_on(at, ad_frame)), best["ad_id"].n_unique()


def _suitors(top: int, seeker_ids: pl.Series, matches: list[Matches]) -> pl.DataFrame:
    """Training fixes a seeker's scores only up to a constant, which their log-softmax drops."""
    chances = [
        each._replace(scores=each.scores - np.logaddexp.reduce(each.scores)) for each in matches
    ]
    return _best(match_table(seeker_ids, chances).drop("rank"), top)


def _best_of_all(tables: Iterable[pl.DataFrame], top: int) -> pl.DataFrame:
    """Holds about twice the answer at most, and so sorts each row only a few times."""
    held: list[pl.DataFrame] = []
    for table in tables:
        held.append(table)
        if sum(map(len, held)) >= 2 * len(held[0]):
            held = [_best(pl.concat(held), top)]
    return _best(pl.concat(held), top)


def _best(suitors: pl.DataFrame, top: int) -> pl.DataFrame:
    """Best first, with ties by seeker id."""
    ordered = suitors.sort("score", "seeker_id", descending=[True, False])
    return ordered.filter(pl.int_range(pl.len()).over("ad_id") < top)
