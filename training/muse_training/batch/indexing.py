"""`muse shard`: one snapshot a shard, each built by a Ray task."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from muse_jobs.cli.options import MAX_SHARD_ADS
from muse_jobs.cli.progress import progress_bar
from muse_jobs.index import planner, snapshot
from muse_jobs.index.encoder import Encoder
from muse_jobs.index.hnsw import MeasuredIndex, build_and_measure
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.partitioning import Layout
from muse_jobs.index.routing import Coverage
from muse_jobs.index.searcher import CANDIDATES
from muse_jobs.index.snapshot import ShardEntry, ShardList, SnapshotCard
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.schema.table import Table
from muse_training.cluster.session import map_tasks


def build_shards(
    model: Model,
    ads: pl.DataFrame,
    origin: LogOffset,
    folder: Path,
    *,
    max_ads: int = MAX_SHARD_ADS,
    only_for: SearchMethod | None = None,
    spread: Callable[..., Iterator[SnapshotCard]] = map_tasks,
) -> tuple[ShardList, list[SnapshotCard]]:
    """Fills the empty `folder`. With `only_for`, skips graphs that this search would not use."""
    places = _places(ads)
    layout = Layout.of(places, max_ads)
    named = ads.with_columns(_shard=pl.Series(layout.shards_of(places)))
    parts = named.partition_by("_shard", as_dict=True, include_key=False)
    # Largest first, so that no long task starts last.
    ordered = sorted(parts.items(), key=lambda part: (-len(part[1]), part[0]))
    entries = {
        name: ShardEntry(
            folder=snapshot.folder_name(number, name),
            ads=len(part),
            coverage=Coverage.of(name, _places(part)),
        )
        for number, ((name,), part) in enumerate(ordered)
    }
    tasks = [(folder / entries[name].folder, part) for (name,), part in ordered]
    cards = []
    with progress_bar("Indexing ads", len(ads)) as advance:
        built = spread(partial(_build_snapshot, model, origin, only_for), tasks)
        for card, entry in zip(built, entries.values(), strict=True):
            cards.append(card)
            advance(entry.ads)
    listing = ShardList(model_id=model.card.id, origin=origin, layout=layout, shards=entries)
    snapshot.write_shard_list(folder, listing)
    return snapshot.read_shard_list(folder), cards


def _places(ads: pl.DataFrame) -> Table:
    return Table.from_frame(ads.select(pl.col("^(ad_id|latitude|longitude|remote|region)$")))


def _build_snapshot(
    model: Model, origin: LogOffset, only_for: SearchMethod | None, task: tuple[Path, pl.DataFrame]
) -> SnapshotCard:
    folder, ads = task
    segment = Encoder.of(model, EmbeddedRuntime(model)).index(Table.from_frame(ads))
    graph, overfetch, recall = (
        build_and_measure(segment.vectors, model.probes, CANDIDATES)
        if only_for is None or planner.takes_graph(only_for, len(ads), CANDIDATES)
        else MeasuredIndex()
    )
    card = SnapshotCard(
        model_id=model.card.id, origin=origin, graph_overfetch=overfetch, graph_recall=recall
    )
    folder.mkdir(exist_ok=True)  # Ray runs a task again if its worker dies.
    ads.write_parquet(folder / snapshot.ADS_FILE)
    snapshot.write_snapshot(folder, card, segment, graph)
    return card
