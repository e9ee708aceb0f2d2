"""One point for each model: its recall, its leakage and its gaps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from pydantic import BaseModel

from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_jobs.index.encoder import Encoder, PastAds
from muse_jobs.index.query import QueryFilter
from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.io.tables.events import past_events
from muse_jobs.model.folder import Model
from muse_jobs.numeric.arrays import Doubles, Floats
from muse_jobs.ranking.rankers import FIRST_TIER
from muse_jobs.schema.table import Table
from muse_training.datasets.splits import sample_seekers
from muse_training.datasets.trained_pairs import stages_to_score, trained_on
from muse_training.evaluation.metrics import Estimate, Resampler, tally
from muse_training.evaluation.queries import HeldOutQueries, build_test_queries
from muse_training.evaluation.systems import ranker_family, run_family
from muse_training.fairness.audit.attribute import Attribute
from muse_training.fairness.audit.gaps import Comparison, Source, measure_gaps
from muse_training.fairness.audit.recommendations import recommendations_of
from muse_training.fairness.debiasing.probe import leakage

RECALL = "recall@20"
_FEWEST_TO_PROBE = 200
_MOST_TO_RECALL = 5_000


class Point(BaseModel, frozen=True):
    strength: float
    model_id: str
    ranker: str
    recall: Estimate
    first_tier_recall: Estimate
    leakage: Estimate
    gaps: list[Comparison]


class Curve(BaseModel, frozen=True):
    attribute: str
    groups: tuple[str, str]
    test_pairs: int
    probed_seekers: int
    points: list[Point]
    """By strength."""


def measure_curve(
    models: Sequence[Model],
    dataset: Dataset,
    attribute: Attribute,
    outcomes: Sequence[str],
    max_seekers: int,
) -> Curve:
    """Every model is judged on the same pairs and seekers, which none of them trained on."""
    models = stages_to_score(models, dataset.interactions)
    data = models[0].card.settings["data"]
    test_queries = build_test_queries(
        dataset, None, models, open_days=data["open_days"], max_seekers=_MOST_TO_RECALL
    )
    if not test_queries.held_out:
        raise InvalidInputError("the models trained on every pair; train them with --test-share")
    unseen = _unseen_part(dataset, models, attribute, max_seekers)
    points = []
    for model in models:
        ranker = model.card.default_ranker
        family = ranker_family(model, (ranker, FIRST_TIER))
        runs = run_family(family, test_queries, "Ranking")
        with progress_bar("Probing"):
            vectors = representations(family.encoder, unseen)
            leak = leakage(vectors, unseen.seekers["in_first"].to_numpy())
        point = Point(
            strength=model.card.settings["adversary"],
            model_id=model.served.card.id,
            ranker=ranker,
            recall=_recall(runs[ranker].ranks, test_queries),
            first_tier_recall=_recall(runs[FIRST_TIER].ranks, test_queries),
            leakage=leak,
            gaps=measure_gaps(
                dataset,
                recommendations_of(model, unseen),
                attribute,
                outcomes,
                sources=[Source.RECOMMENDATIONS],
                permanent_contracts=data["permanent_contracts"],
            ),
        )
        points.append(point)
    return Curve(
        attribute=attribute.column,
        groups=(attribute.first, attribute.second),
        test_pairs=len(test_queries.pairs),
        probed_seekers=len(unseen.seekers),
        points=sorted(points, key=lambda point: point.strength),
    )


def representations(encoder: Encoder, dataset: Dataset) -> Floats:
    """Every output of the seeker tower, for each seeker with their history."""
    size, owners = len(dataset.seekers), dataset.seekers.select("seeker_id").with_row_index("owner")
    events = past_events(dataset.interactions).join(owners, "seeker_id")
    past = PastAds.of_events(events.join(dataset.ads, "ad_id"))
    queries = encoder.queries(
        Table.from_frame(dataset.seekers), [QueryFilter()] * size, [None] * size, past
    )
    return np.stack([np.append(query.vector, query.reranker_embeddings) for query in queries])


def _unseen_part(
    dataset: Dataset, models: Sequence[Model], attribute: Attribute, most: int
) -> Dataset:
    """The dataset with only seekers that no model trained on, whose group is in `in_first`."""
    events = dataset.interactions
    met = events.filter(np.any([trained_on(model, events) for model in models], axis=0))
    unseen = dataset.seekers.join(met, "seeker_id", how="anti")
    seekers = sample_seekers(unseen.join(attribute.members, "seeker_id"), most, "probe")
    if min(seekers["in_first"].sum(), (~seekers["in_first"]).sum()) < _FEWEST_TO_PROBE:
        raise InvalidInputError(
            f"a probe needs {_FEWEST_TO_PROBE} seekers of each group that no model trained on; "
            "add seekers, or train with --split seekers and a larger --test-share"
        )
    return replace(dataset, seekers=seekers)


def _recall(ranks: Doubles, test_queries: HeldOutQueries) -> Estimate:
    pairs = test_queries.pairs.select("query", pl.col("seeker_id").rank("dense"))
    counts = tally(ranks, *(column.to_numpy() for column in pairs))
    return Resampler(len(counts.totals)).estimates(counts)[RECALL]
