"""`muse recommend`: seekers ranked in chunks, and their matches written as they come."""

from collections.abc import Callable
from pathlib import Path

from muse_jobs.io.tables.reading import read_table
from muse_jobs.io.writers import require_writable, table_writer
from muse_jobs.ranking.exposure import NO_PENALTIES
from muse_jobs.schema.columns import ADS
from muse_training.batch.exposure.demand import predict_demand
from muse_training.batch.seekers import Seekers
from muse_training.batch.workers import Workers
from muse_training.datasets.open_ads import unexpired


def recommend_to_file(
    workers: Workers,
    at: int | None,
    *,
    seekers: Path,
    ads: Path,
    history: Path | None,
    out: Path,
    spread: float = 0.0,
    log: Callable[[str], None] = lambda line: None,
) -> tuple[int, int]:
    """Returns how many seekers there were, and how many got at least one ad."""
    require_writable(out, seekers, ads)
    ad_frame = unexpired(at, read_table(ads, ADS))
    everyone = Seekers.of_file(seekers, history, at)
    answered = 0
    with workers(ad_frame) as pool, table_writer(out) as write:
        penalties = NO_PENALTIES
        if spread:
            fitted = predict_demand(pool, everyone, ad_frame).fit_penalties(spread)
            penalties = fitted.penalties
            log(fitted.description)
        for matches in pool.rank(everyone, "Recommending", pool.request.top, penalties):
            write(matches)
            answered += matches["seeker_id"].n_unique()
    return everyone.count, answered
