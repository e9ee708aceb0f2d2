"""Whether each group's own hires and applications are found as often."""

import numpy as np
import polars as pl
from pydantic import BaseModel

from muse_jobs.io.tables.dataset import Dataset, distinct_pairs
from muse_jobs.model.folder import Model
from muse_training.datasets.splits import PAIR
from muse_training.datasets.trained_pairs import trained_on
from muse_training.evaluation.queries import build_test_queries
from muse_training.evaluation.systems import ranker_family, run_family
from muse_training.fairness.audit.attribute import Attribute
from muse_training.fairness.audit.estimates import Gap, group_sizes, with_holm
from muse_training.fairness.audit.gaps import FEWEST_THAT_DIFFER, Status

CUTOFF = 10


class Recall(BaseModel, frozen=True):
    """Recall@10. A pair of numbers is of the first group, then the second."""

    pairs: str
    status: Status
    seekers: tuple[int, int] | None = None
    recalls: tuple[float, float] | None = None
    gap: Gap | None = None


def found_by_model(model: Model, ranker: str, dataset: Dataset) -> pl.DataFrame | None:
    """`seeker_id`, `hired` and `found` for each pair that the model did not train on, if any."""
    applications = distinct_pairs(dataset.interactions)
    if applications.is_empty() or trained_on(model, applications).all():
        return None
    open_days = model.card.settings["data"]["open_days"]
    test_queries = build_test_queries(
        dataset, None, [model], open_days=open_days, max_seekers=len(dataset.seekers)
    )
    (run,) = run_family(ranker_family(model, [ranker]), test_queries, "Measuring recall").values()
    pairs = test_queries.pairs.with_columns(found=run.ranks <= CUTOFF).filter("applied")
    return pairs.select("seeker_id", "hired", "found")


def found_in_lists(recommendations: pl.DataFrame, dataset: Dataset) -> pl.DataFrame:
    """The same, for every pair of the seekers who have a list."""
    return (
        distinct_pairs(dataset.interactions)
        .join(recommendations, "seeker_id", how="semi")
        .join(recommendations, PAIR, how="left")
        .select("seeker_id", "hired", found=(pl.col("rank") <= CUTOFF).fill_null(False))
    )


def recall_by_group(found: pl.DataFrame, attribute: Attribute) -> list[Recall]:
    found = found.join(attribute.members, "seeker_id")
    recalls = [
        _recall(name, found.filter(hired=hired))
        for name, hired in (("hires", True), ("applications", False))
    ]
    gaps = with_holm([each.gap for each in recalls])
    return [each.model_copy(update={"gap": gap}) for each, gap in zip(recalls, gaps, strict=True)]


def _recall(name: str, pairs: pl.DataFrame) -> Recall:
    seekers = pairs.group_by("seeker_id", "in_first").agg(pl.len(), pl.sum("found"))
    seekers = seekers.sort("seeker_id")
    in_first, counts, hits = (seekers[name].to_numpy() for name in ("in_first", "len", "found"))
    if not (sizes := group_sizes(in_first)):
        return Recall(pairs=name, status=Status.TOO_FEW)
    if min((hits > 0).sum(), (hits < counts).sum()) < FEWEST_THAT_DIFFER:
        return Recall(pairs=name, status=Status.NO_VARIATION, seekers=sizes)
    recalls, variance = [], 0.0
    for group in (in_first, ~in_first):
        recalls.append(hits[group].sum() / counts[group].sum())
        # The variance of a ratio of sums, with the seeker as the cluster.
        variance += np.square((hits - recalls[-1] * counts)[group] / counts[group].sum()).sum()
    first, second = recalls
    gap = Gap.normal(first - second, np.sqrt(variance))
    return Recall(
        pairs=name, status=Status.MEASURED, seekers=sizes, recalls=(first, second), gap=gap
    )
