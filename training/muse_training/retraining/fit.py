"""The serving model's view of some pairs that it has not seen."""

from dataclasses import replace

import numpy as np
import polars as pl

from muse_jobs.index.encoder import Encoder
from muse_jobs.index.query import QueryFilter
from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.numeric.arrays import Floats
from muse_jobs.schema.table import Table
from muse_training.datasets.splits import PAIR
from muse_training.evaluation.queries import HeldOutQueries, build_test_queries
from muse_training.train.pair_fit import PANEL, pair_fits


def queries_of(pairs: pl.DataFrame, dataset: Dataset, model: Model) -> HeldOutQueries:
    """For some pairs that `model` has not seen, with all of their seekers' earlier events."""
    events = dataset.interactions.join(pairs, "seeker_id", how="semi")
    return build_test_queries(
        replace(dataset, interactions=events.join(pairs, PAIR, how="semi")),
        replace(dataset, interactions=events),
        [model],
        open_days=model.card.settings["data"]["open_days"],
        max_seekers=len(pairs),
    )


def with_fit(pairs: pl.DataFrame, dataset: Dataset, model: Model) -> pl.DataFrame:
    """Adds each pair's `fit`, as in `pair_fits`. It is null where the model cannot tell."""
    queries = queries_of(pairs, dataset, model)
    encoder = Encoder.of(model, EmbeddedRuntime(model))
    seekers = np.stack(
        [
            query.vector
            for rows, days, past in queries.chunks(queries.rows)
            for query in encoder.queries(rows, [QueryFilter()] * rows.size, days, past)
        ]
    )
    chosen = dataset.ads.join(pairs, "ad_id", how="semi")
    ads = _ad_vectors(encoder, chosen)
    market = _ad_vectors(encoder, queries.ads.sample(min(len(queries.ads), PANEL), seed=0))
    found = queries.pairs.join(chosen.select("ad_id").with_row_index("ad"), "ad_id")
    own, their = found["query"].to_numpy(), found["ad"].to_numpy()
    fits = pair_fits(seekers[own], ads[their], market, found["seeker_id"].rank("dense").to_numpy())
    fit = pl.Series(fits, nan_to_null=True)
    return pairs.join(found.select(*PAIR, fit=fit), PAIR, how="left")


def _ad_vectors(encoder: Encoder, ads: pl.DataFrame) -> Floats:
    features = encoder.featuriser.featurise(encoder.completed(Table.from_frame(ads)), "ad")
    return encoder.embed_ads(features).vectors
