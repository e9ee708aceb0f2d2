"""`muse shard`: one snapshot a shard, each built by a task of its own."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from muse_jobs.cli.options import MAX_SHARD_ADS
from muse_jobs.cli.progress import progress_bar
from muse_jobs.index import snapshot
from muse_jobs.index.encoder import Encoder
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.partitioning import Partitioning
from muse_jobs.index.planner import prefers_hnsw
from muse_jobs.index.query import CANDIDATES
from muse_jobs.index.routing import Coverage
from muse_jobs.index.searcher import Searcher
from muse_jobs.index.snapshot import ShardEntry, ShardList, SnapshotCard
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.places.frames import located
from muse_jobs.schema.table import Table
from muse_training.cluster.processes import MapOver
from muse_training.train.skill_cache import infer_ahead

Whole = Callable[[Sequence[pl.DataFrame]], list[pl.LazyFrame]]
"""From some parts of a table of ads to their whole rows, which a worker can read."""


def _as_given(parts: Sequence[pl.DataFrame]) -> list[pl.LazyFrame]:
    return [part.lazy() for part in parts]


def build_shards(
    model: Model,
    ads: pl.DataFrame,
    log_offset: LogOffset,
    folder: Path,
    *,
    max_ads: int = MAX_SHARD_ADS,
    method: SearchMethod = SearchMethod.AUTO,
    map_over: MapOver = map,
    whole: Whole = _as_given,
) -> tuple[ShardList, list[SnapshotCard]]:
    """Fills the empty `folder`. A shard gets an HNSW index only if `method` would use one.

    `ads` needs only the columns that place an ad, if `whole` finds the rest.
    """
    partitioning, rows = _partition(placed := located(ads, model.gazetteer), max_ads)
    parts = {name: part["index"] for name, part in rows.partition_by("shard", as_dict=True).items()}
    # Largest first, so that no long task starts last.
    ordered = sorted(parts.items(), key=lambda part: (-len(part[1]), part[0]))
    entries = {
        name: ShardEntry(
            folder=snapshot.folder_name(number, name),
            ads=len(part),
            coverage=Coverage.of(name, _places(placed[part])),
        )
        for number, ((name,), part) in enumerate(ordered)
    }
    # A snapshot keeps its ads as they were written, since a server syncs them from it.
    folders = (folder / entry.folder for entry in entries.values())
    tasks = zip(folders, whole([ads[part] for _, part in ordered]), strict=True)
    cards = []
    with progress_bar("Indexing ads", len(ads)) as advance:
        built = map_over(partial(_build_snapshot, model, log_offset, method), tasks)
        for card, entry in zip(built, entries.values(), strict=True):
            cards.append(card)
            advance(entry.ads)
    listing = ShardList(
        model_id=model.card.id, log_offset=log_offset, partitioning=partitioning, shards=entries
    )
    snapshot.write_shard_list(folder, listing)
    return snapshot.read_shard_list(folder), cards


def _partition(ads: pl.DataFrame, max_ads: int) -> tuple[Partitioning, pl.DataFrame]:
    """Also gives each ad's `index` and `shard`."""
    partitioning = Partitioning.of(places := _places(ads), max_ads)
    return partitioning, pl.DataFrame({"shard": partitioning.shards_of(places)}).with_row_index()


def _places(ads: pl.DataFrame) -> Table:
    return Table.from_frame(ads.select(pl.col("^(ad_id|latitude|longitude|remote|region)$")))


def _build_snapshot(
    model: Model, log_offset: LogOffset, method: SearchMethod, task: tuple[Path, pl.LazyFrame]
) -> SnapshotCard:
    folder, ads = task[0], task[1].collect()
    encoder = Encoder.of(model, EmbeddedRuntime(model))
    infer_ahead(encoder.occupation_coder, [ads], show_progress=False)
    segment = encoder.index(Table.from_frame(ads))
    searcher = Searcher(segment, model.card.radius_km, method).with_hnsw(model.calibration_queries)
    return snapshot.write_snapshot(folder, ads, searcher, model.card.id, log_offset)


def describe_search(card: SnapshotCard) -> str:
    """How a shard will be searched by default."""
    if card.hnsw_recall is None:
        return "no HNSW index, since an exact scan is faster"
    recall = f"HNSW recall {card.hnsw_recall:.3f}"
    if card.hnsw_overfetch is None:
        return f"{recall} is too low, so it will scan"
    used = prefers_hnsw(SearchMethod.AUTO, card.scan_cost, round(CANDIDATES * card.hnsw_overfetch))
    unused = "" if used else ", but a scan is faster"
    return f"{recall} at {card.hnsw_overfetch}x over-fetch{unused}"
