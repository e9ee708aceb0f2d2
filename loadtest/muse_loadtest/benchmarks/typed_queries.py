"""Simulated queries: the seekers' titles and towns, as people might type them."""

import random

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from muse_jobs.model.folder import Model
from muse_jobs.places.gazetteer import PlaceKind
from muse_loadtest.benchmarks.workload import Workload

_WITH_A_PLACE, _WITH_A_SLIP, _WITH_A_CONDITION, _WITH_A_WORD = 0.85, 0.15, 0.3, 0.3
_CONDITIONS = "permanent", "temporary", "part time", "full time", "no experience", "50 km"
_WORDS = "nights", "weekends", "senior", "days", "urgent"


def typed_queries(workload: Workload, count: int) -> list[str]:
    rng, towns = random.Random(0), Model.open(workload.model).gazetteer().table
    towns = towns.filter(kind=PlaceKind.TOWN)
    seekers = pl.read_parquet(workload.seekers_file, columns=["title", "latitude", "longitude"])
    seekers = seekers.drop_nulls().head(count)
    degrees = (np.asarray(each["latitude", "longitude"]) for each in (towns, seekers))
    nearest = KDTree(next(degrees)).query(next(degrees))[1]
    queries = []
    for title, town in zip(seekers["title"], towns["name"].gather(nearest), strict=True):
        if rng.random() < _WITH_A_SLIP:
            place = rng.randrange(1, len(title))
            title = title[:place] + title[place + 1 :]
        parts = (
            (title.lower(), 1),
            (rng.choice(_WORDS), _WITH_A_WORD),
            (town, _WITH_A_PLACE),
            (rng.choice(_CONDITIONS), _WITH_A_CONDITION),
        )
        queries.append(" ".join(text for text, share in parts if rng.random() < share))
    return queries
