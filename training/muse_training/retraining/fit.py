"""How well an ad fits the seeker who chose it, in the eyes of the serving model.

The ad is scored for its own seeker and for a panel of others. A real choice suits its own seeker
better than most. Under shuffled ids, random clicks, or one ad for everyone, it suits them no better
than anyone else. So the measure has a known zero, and does not reward an ad for being popular.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from muse_jobs.index.encoder import Encoder
from muse_jobs.index.query import QueryFilter
from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.numeric.arrays import Floats, Mask
from muse_jobs.schema.table import Table
from muse_training.datasets.splits import PAIR
from muse_training.evaluation.queries import HeldOutQueries, build_test_queries

_PANEL = 300
_FEWEST_ALIKE, _SHARE_ALIKE = 10, 0.02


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
    """Adds `fit`: minus the log of the share of seekers whom the ad suits as well, less its mean
    by chance. It is null for a seeker whom the model cannot tell from many others.
    """
    queries, rng = queries_of(pairs, dataset, model), np.random.default_rng(0)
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
    market = _ad_vectors(encoder, queries.ads.sample(min(len(queries.ads), _PANEL), seed=0))
    found = queries.pairs.join(chosen.select("ad_id").with_row_index("ad"), "ad_id")
    own, their = found["query"].to_numpy(), found["ad"].to_numpy()

    is_distinct = _is_distinct(seekers, queries.rows["seeker_id"])
    # In standard scores over the market, so that no seeker likes every ad more than another does.
    ads -= market.mean(axis=0)
    seekers /= (seekers @ market.T).std(axis=1, keepdims=True) + 1e-9
    panel = seekers[rng.permutation(np.flatnonzero(is_distinct))[:_PANEL]]
    scores = (seekers[own] * ads[their]).sum(axis=1, keepdims=True)
    leads = np.round(ads[their] @ panel.T - scores, 4)
    shares = (0.5 + (np.sign(leads) + 1).sum(axis=1) / 2) / (1 + len(panel))
    fit = pl.Series(np.where(is_distinct[own], -np.log(shares) - 1, np.nan), nan_to_null=True)
    return pairs.join(found.select(*PAIR, fit=fit), PAIR, how="left")


def _ad_vectors(encoder: Encoder, ads: pl.DataFrame) -> Floats:
    features = encoder.featuriser.featurise(encoder.completed(Table.from_frame(ads)), "ad")
    return encoder.embed_ads(features).vectors


def _is_distinct(vectors: Floats, seeker_ids: pl.Series) -> Mask:
    """False for those with an empty profile and no history, and for copies of one profile."""
    _, kinds = np.unique(vectors.round(4), axis=0, return_inverse=True)
    alike = pl.DataFrame({"kind": kinds, "id": seeker_ids}).select(pl.n_unique("id").over("kind"))
    return alike["id"].to_numpy() < max(_FEWEST_ALIKE, _SHARE_ALIKE * seeker_ids.n_unique())
