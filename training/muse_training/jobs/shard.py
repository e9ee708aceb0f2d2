"""`muse shard`: one snapshot a region, each built by a Ray task."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from muse_jobs.model.folder import Model
from muse_jobs.options import SearchMethod
from muse_jobs.progress import progress_bar
from muse_jobs.ranking.encoder import Encoder
from muse_jobs.runtimes.embedded import EmbeddedRuntime
from muse_jobs.search import planner, snapshot
from muse_jobs.search.graph import Graph
from muse_jobs.search.routing import Coverage, shard_names
from muse_jobs.search.shard import CANDIDATES
from muse_jobs.search.snapshot import ShardEntry, SnapshotCard
from muse_jobs.tables.table import Table
from muse_training.jobs.cluster import map_tasks

_PROBES_MEASURED = 64


def build_shards(
    model: Model, ads: pl.DataFrame, folder: Path, *, only_for: SearchMethod | None = None
) -> list[SnapshotCard]:
    """Fills the empty `folder`. With `only_for`, skips graphs that this search would not use."""
    parts = list(split_ads(ads))
    cards = []
    with progress_bar("Indexing ads", len(ads)) as advance:
        for card in map_tasks(partial(build_snapshot, model, folder, only_for), parts):
            cards.append(card)
            advance(card.coverage.ads)
    snapshot.write_shard_list(folder, model, [entry for entry, _ in parts])
    return cards


def split_ads(ads: pl.DataFrame) -> Iterator[tuple[ShardEntry, pl.DataFrame]]:
    """Largest first, so that no long task starts last."""
    where = ads.select(pl.selectors.matches("^(ad_id|latitude|remote|region)$"))
    named = ads.with_columns(_shard=pl.Series(shard_names(Table.from_frame(where))))
    parts = named.partition_by("_shard", as_dict=True, include_key=False)
    ordered = sorted(parts.items(), key=lambda part: (-len(part[1]), part[0]))
    for number, ((name,), part) in enumerate(ordered):
        yield ShardEntry(name=name, folder=snapshot.folder_name(number, name), ads=len(part)), part


def build_snapshot(
    model: Model, parent: Path, only_for: SearchMethod | None, part: tuple[ShardEntry, pl.DataFrame]
) -> SnapshotCard:
    entry, ads = part
    table = Table.from_frame(ads)
    segment = Encoder.of(model, EmbeddedRuntime(model)).index(table)
    graph = overfetch = recall = None
    if only_for is None or planner.graph_can_win(only_for, len(ads), CANDIDATES):
        # Other probes shape the graph than measure it.
        measuring, shaping = model.probes[:_PROBES_MEASURED], model.probes[_PROBES_MEASURED:]
        graph = Graph.build(segment.vectors, shaping if len(shaping) else measuring)
        overfetch, recall = graph.calibrate(segment.vectors, measuring, CANDIDATES)
    card = SnapshotCard(
        model_id=model.card.id,
        coverage=Coverage.of(entry.name, table),
        graph_overfetch=overfetch,
        graph_recall=recall,
    )
    folder = parent / entry.folder
    folder.mkdir(exist_ok=True)  # Ray runs a task again if its worker dies.
    ads.write_parquet(folder / snapshot.ADS_FILE)
    snapshot.write_snapshot(folder, card, segment, graph)
    return card
