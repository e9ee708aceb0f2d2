"""What the cores do around a GPU: prepare a chunk of seekers, and tabulate its answer.

Workers import this module and not torch. They also rank, by the usual pipeline, the seekers whom
the device cannot: those with a typed query, which reads the text index; those whose candidates are
all copies of a few jobs, which takes a second search; and everyone under `--ranker preferences`.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from muse_jobs.index.encoder import Encoder, PastAds
from muse_jobs.index.labels import encoded
from muse_jobs.index.query import QueryFilter
from muse_jobs.index.routing import RegionMap
from muse_jobs.index.snapshot import read_shard_list
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.numeric.arrays import Mask
from muse_jobs.ranking.clicked import spaced
from muse_jobs.schema.columns import QUERY
from muse_jobs.schema.table import Table
from muse_training.batch.device.arrays import Ranked, SeekerRows
from muse_training.batch.device_inputs import Layout
from muse_training.batch.seekers import Chunk, with_events
from muse_training.batch.workers import Ranking, Request, Task, infer_past_skills, opened_shards
from muse_training.datasets.open_ads import open_on

_AD_IDS_FILE = "open_ad_ids.npy"


@dataclass(frozen=True)
class Index:
    """A job's shards, with the ids of their open ads beside them."""

    request: Request
    shards: Path

    def write_ad_ids(self, ads: pl.DataFrame) -> None:
        ad_ids = open_on(self.request.at, ads)["ad_id"].sort().cast(pl.Binary)
        np.save(self.shards / _AD_IDS_FILE, np.array(ad_ids.to_list(), np.bytes_))


class Answer(NamedTuple):
    """A chunk, as the device leaves it."""

    seeker_ids: pl.Series
    ranked: Ranked
    """A row for each seeker who is not `left`."""
    is_left: Mask
    left: Chunk
    clicked: list[list[str]]
    """For each seeker. The device finds that many more ads, so that these can be spaced out."""


@lru_cache(maxsize=1)
def layout_of(index: Index) -> Layout:
    radius_km = _opened(index)[0].card.radius_km
    coverages = (each.coverage for each in read_shard_list(index.shards).shards.values())
    ad_ids = np.asarray(np.load(index.shards / _AD_IDS_FILE, mmap_mode="r"))
    return Layout(ad_ids, RegionMap(coverages, radius_km), index.request.ranker)


def is_typed(seekers: pl.DataFrame) -> Mask:
    if QUERY.name not in seekers.columns:
        return np.zeros(len(seekers), np.bool_)
    return (seekers[QUERY.name].fill_null("") != "").to_numpy(writable=True)


def prepare(index: Index, chunk: Chunk) -> SeekerRows | None:
    """The seekers who have no typed query, if there are any."""
    if (typed := is_typed(chunk[0])).all():
        return None
    seekers, events = with_events(chunk[0].filter(~typed), chunk[1]) if typed.any() else chunk
    encoder, count = _opened(index)[1], len(seekers)
    infer_past_skills(encoder, events)
    past = None if events is None else PastAds.of_events(events)
    filters, days = [QueryFilter()] * count, [index.request.at] * count
    queries = encoder.queries(Table.from_frame(seekers), filters, days, past)
    return layout_of(index).seekers(queries, encoder.featuriser)


def clicked_by(chunk: Chunk) -> list[list[str]]:
    seekers, events = chunk
    if events is None or "past_kind" not in events.columns:
        return [[]] * len(seekers)
    past = PastAds.of_events(events.select("owner", "ad_id", "date", "past_kind"))
    return past.ad_ids(len(seekers), clicked=True)


def answer_of(chunk: Chunk, clicked: list[list[str]], ranked: Ranked) -> Answer:
    """`ranked` has a row for each seeker that `prepare` gave."""
    seekers, events = chunk
    is_left = is_typed(seekers)
    is_left[~is_left] = ranked.is_crowded
    left = with_events(seekers.filter(is_left), events if is_left.any() else None)
    return Answer(seekers["seeker_id"], ranked.take(~ranked.is_crowded), is_left, left, clicked)


def tabulate(index: Index, task: Task, answer: Answer) -> tuple[int, pl.DataFrame]:
    rows, scores, lengths, _ = answer.ranked
    lists = zip(layout_of(index).ad_ids[rows], scores, lengths.tolist(), strict=True)
    of_device = (Ranking(ad_ids[:length], own[:length]) for ad_ids, own, length in lists)
    of_cores = iter(
        task.matches(opened_shards(index.request, index.shards), answer.left)
        if answer.is_left.any()
        else ()
    )
    rankings = [
        next(of_cores) if left else _cut(next(of_device), clicked, task.top)
        for left, clicked in zip(answer.is_left.tolist(), answer.clicked, strict=True)
    ]
    return len(rankings), task.tabulate(answer.seeker_ids, rankings)


def _cut(ranking: Ranking, clicked: list[str], top: int) -> Ranking:
    ad_ids, scores = ranking
    if len(clicked) > 1:
        order, scores = spaced(ad_ids, scores, encoded(clicked))
        ad_ids = ad_ids[order]
    return Ranking(ad_ids[:top], scores[:top])


@lru_cache(maxsize=1)
def _opened(index: Index) -> tuple[Model, Encoder]:
    model = Model.open(index.request.model)
    return model, Encoder.of(model, EmbeddedRuntime(model))
