"""The test queries: each pair that no model trained on is looked for on its own day."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.features.history import MAX_PAST_ADS
from muse_jobs.features.terms import occupation_path
from muse_jobs.index.encoder import PastAds
from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.io.tables.events import interests, past_events
from muse_jobs.model.folder import Model
from muse_jobs.schema.columns import PastKind
from muse_jobs.schema.table import Table
from muse_training.datasets.categories import in_usual_spelling
from muse_training.datasets.splits import PAIR, sample_seekers
from muse_training.datasets.trained_pairs import trained_on
from muse_training.datasets.training_set import on_open_days, with_assumed_closing
from muse_training.datasets.versions import ads_over_time, as_they_stood

_QUERIES_PER_CHUNK = 512


@dataclass(frozen=True)
class HeldOutQueries:
    rows: pl.DataFrame
    """One row a seeker and day: `query`, its row number; `date`; and the seeker's columns."""
    events: pl.DataFrame
    """Each query's history: `query`, `date`, `past_kind` and the ad's columns."""
    pairs: pl.DataFrame
    """`query`, the ids, `applied`, `hired`, `known_seeker`, `known_ad`, `region` and `sector`."""
    ads: pl.DataFrame
    """Those open on some day of the test."""
    held_out: bool
    """False if the only pairs to test are ones that a model trained on."""
    warnings: list[str]

    def chunks(self, rows: pl.DataFrame) -> Iterator[tuple[Table, list[int | None], PastAds]]:
        """Of a slice of `self.rows`."""
        for queries in rows.iter_slices(_QUERIES_PER_CHUNK):
            first, last = queries["query"][0], queries["query"][-1]
            events = self.events.filter(pl.col("query").is_between(first, last))
            past = PastAds.of_events(events.with_columns(owner=pl.col("query") - first))
            yield Table.from_frame(queries), queries["date"].to_physical().to_list(), past


def build_test_queries(
    dataset: Dataset,
    history: Dataset | None,
    models: Sequence[Model],
    *,
    open_days: int,
    max_seekers: int,
) -> HeldOutQueries:
    sources = [dataset, history] if history else [dataset]
    interactions = pl.concat([each.interactions for each in sources], how="diagonal")
    every_pair = interests(interactions)
    every_pair = every_pair.with_columns(
        trained=np.any([trained_on(model, every_pair) for model in models], axis=0)
    )
    own = interests(dataset.interactions) if history else every_pair
    pairs = every_pair.join(own, PAIR, how="semi")
    if pairs.is_empty():
        raise InvalidInputError("there is no click, application or hire to test on")
    warnings, held_out = _warnings(pairs, dataset.interactions, models), not pairs["trained"].all()
    if held_out:
        pairs = pairs.filter(~pl.col("trained"))
    tested = pairs.select(*PAIR, tested=True)

    ads = with_assumed_closing(dataset.ads, open_days)
    pairs = on_open_days(pairs, ads)

    seekers = pairs.select("seeker_id").unique()
    if len(seekers) > max_seekers:
        sample = sample_seekers(seekers, max_seekers)["seeker_id"]
        pairs = pairs.filter(pl.col("seeker_id").is_in(sample.implode()))
        warnings.append(
            f"scores are of a sample of {max_seekers:,} of the {len(seekers):,} seekers"
        )
    queries = pairs.select("seeker_id", "date").unique().sort("date", "seeker_id")
    queries = queries.with_row_index("query")

    # Without dates to order them, no test pair is history for another.
    earlier = (pl.col("date") < pl.col("asked")).fill_null(pl.col("tested").is_null())
    events = past_events(interactions.join(queries, "seeker_id", how="semi"))
    events = events.join(tested, PAIR, how="left")
    events = events.join(queries.rename({"date": "asked"}), "seeker_id").filter(earlier)
    events = _with_ads(_as_served(events.select("query", "date", "past_kind", "ad_id")), sources)

    embedded = pl.Series(models[0].featuriser.embedded_ids.terms, dtype=pl.String)
    trained_ads = pl.concat([every_pair.filter("trained")["ad_id"], embedded])
    open_ads = _open_during(ads, queries["date"])
    if (earlier_ads := dataset.earlier_ads) is not None:
        recent = earlier_ads.filter(pl.col("until") >= queries["date"].min())
        open_ads = ads_over_time(open_ads, recent, pairs.join(open_ads, "ad_id", how="semi"))
    pairs = pairs.join(queries, ["seeker_id", "date"], nulls_equal=True).join(
        ads.select("ad_id", region=_or_null(ads, "region"), occupation=_or_null(ads, "occupation")),
        "ad_id",
    )
    groups = models[0].featuriser.groups
    sectors = {
        code: occupation_path(code, groups)[0] for code in pairs["occupation"].drop_nulls().unique()
    }
    pairs = pairs.sort("query", "ad_id").select(
        "query",
        *PAIR,
        "applied",
        "hired",
        region=pl.col("region").map_batches(in_usual_spelling, pl.String),
        sector=pl.col("occupation").replace(sectors).map_batches(in_usual_spelling, pl.String),
        known_seeker=pl.col("query").is_in(events["query"].implode()),
        known_ad=pl.col("ad_id").is_in(trained_ads.implode()),
    )
    return HeldOutQueries(
        rows=as_they_stood(queries, dataset.seekers, dataset.earlier_seekers, "seeker_id"),
        events=events,
        pairs=pairs,
        ads=open_ads,
        held_out=held_out,
        warnings=warnings,
    )


def _as_served(events: pl.DataFrame) -> pl.DataFrame:
    """A server reads only the latest clicks, and a seeker may have thousands before each query."""
    kind = pl.col("past_kind")
    is_latest = pl.int_range(pl.len()).over("query", kind) < MAX_PAST_ADS
    return (
        events.filter(kind == kind.max().over("query", "ad_id"))
        .sort("date", "ad_id", descending=[True, False], nulls_last=True)
        .filter((kind != PastKind.CLICK.value) | is_latest)
    )


def _with_ads(events: pl.DataFrame, sources: Sequence[Dataset]) -> pl.DataFrame:
    """Each ad comes from the first source that has it."""
    parts = []
    for source in sources:
        ads = source.ads.join(events, "ad_id", how="semi")
        own, events = events.join(ads, "ad_id", how="semi"), events.join(ads, "ad_id", how="anti")
        parts.append(as_they_stood(own, ads, source.earlier_ads, "ad_id"))
    return pl.concat(parts, how="diagonal")


def _warnings(pairs: pl.DataFrame, events: pl.DataFrame, models: Sequence[Model]) -> list[str]:
    trained = pairs.filter("trained")
    who = "the model" if len(models) == 1 else "one model or the other"
    if len(trained) == len(pairs):
        return [
            f"{who} trained on all {len(pairs):,} pairs, so these scores flatter it; "
            "evaluate on other pairs, or train with --test-share"
        ]
    warnings = []
    if len(trained):
        warnings.append(
            f"{who} trained on {len(trained):,} of the {len(pairs):,} pairs; they are not scored"
        )
    later = events.filter(kind="hire").join(trained.select(last=pl.max("date")), how="cross")
    if lost := len(trained.join(later.filter(pl.col("date") > pl.col("last")), PAIR, how="semi")):
        warnings.append(
            f"{lost:,} later hires are not scored, because {who} trained on their applications"
        )
    return warnings


def _or_null(frame: pl.DataFrame, column: str) -> pl.Expr:
    return pl.col(column) if column in frame.columns else pl.lit(None, pl.String)


def _open_during(ads: pl.DataFrame, days: pl.Series) -> pl.DataFrame:
    if days.has_nulls():
        return ads
    for column, outside in (
        ("opens", pl.col("opens") > days.max()),
        ("closes", pl.col("closes") < days.min()),
    ):
        if column in ads.columns:
            ads = ads.filter(~outside.fill_null(False))
    if ads.is_empty():
        raise InvalidInputError(
            "no ad was open on the days of the test pairs; check opens and closes"
        )
    return ads
