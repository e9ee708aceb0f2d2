"""Everything that training reads, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial, reduce
from operator import or_
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from muse_jobs.errors import InvalidInputError
from muse_jobs.features.featuriser import Features, Featuriser
from muse_jobs.features.geography import distance_km
from muse_jobs.features.history import Histories
from muse_jobs.features.pairs import FROM_SCRATCH, PAIR_FEATURES
from muse_jobs.index.filters import FilterColumns, in_reach_of_all
from muse_jobs.index.labels import Labels
from muse_jobs.index.partitioning import DEFAULT_SHARD
from muse_jobs.index.routing import Coverage, RegionMap
from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.io.tables.events import interests
from muse_jobs.model.folder import Split
from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.schema.table import Table
from muse_training.cluster.processes import MapOver
from muse_training.datasets import splits
from muse_training.datasets.categories import as_keys
from muse_training.datasets.chunks import Chunk, chunks_of
from muse_training.datasets.featuriser_fitting import SideInformation, fit_featuriser, fit_radius
from muse_training.datasets.pairs import Grade, Pairs, day_numbers, histories_before
from muse_training.datasets.passed_over import passed_over
from muse_training.datasets.versions import ads_over_time, every_version, rows_at
from muse_training.settings import Settings

_FEWEST_TO_JUDGE = 150
_FEWEST_PAIRS_TO_EMBED_AN_ID = 2
_MOST_ID_EMBEDDINGS = 50_000
_FEWEST_OF_A_GENDER = 250
_BAND_DEGREES = 0.1
_AD_KEYS = "^(ad_id|latitude|longitude|remote|opens|closes|until)$"
_NOT_FILTERED = ("title", "text", "skills", "tags", "languages")


@dataclass(frozen=True)
class Folds:
    """Rows of pairs. The first tier overfits its own, so the rerankers learn from others."""

    first_tier: Integers
    reranker: Integers
    validation: Integers


@dataclass(frozen=True)
class TrainingSet:
    featuriser: Featuriser
    seekers: Features
    ads: Features
    """In geographic order."""
    filter_columns: FilterColumns
    radius_km: float | None
    region_map: RegionMap
    pairs: Pairs
    histories: Histories
    """One for each pair."""
    passed_over: csr_array
    """[pairs, ads]: see `passed_over`."""
    people: Integers
    """For each row of `seekers`, a number that the versions of one profile share."""
    folds: Folds
    split: Split
    pair_hashes: Array
    genders: Floats
    """For the adversary alone: 0 or 1 a seeker, and NaN if unknown or if there is no adversary."""

    @cached_property
    def matched(self) -> csr_array:
        """[seekers, ads]: true for a pair, in every version. None of these is a negative."""
        matched = self.pairs.matrix(len(self.seekers), len(self.ads))
        if (same := _sameness(self.people)) is not None:
            matched = same @ matched
        if (same := _sameness(self.filter_columns.ids.codes)) is not None:
            matched = matched @ same
        return matched

    @cached_property
    def turnover(self) -> float:
        """The share of the latest fifth of the pairs whose ad had none before; 0 if undated."""
        days, ads = self.pairs.days, self.pairs.ads
        if not (len(days) and self.pairs.dated):
            return 0.0
        is_late = days >= np.quantile(days, 0.8)
        return float(np.isin(ads[is_late], ads[~is_late], invert=True).mean())

    @property
    def has_history(self) -> bool:
        return bool(self.histories.weights.nnz)

    @property
    def pair_features(self) -> tuple[str, ...]:
        return PAIR_FEATURES if self.featuriser.is_prior else FROM_SCRATCH

    def ads_of(self, seeker: int) -> Integers:
        matched = self.matched
        return matched.indices[matched.indptr[seeker] : matched.indptr[seeker + 1]]

    def of_interest(self, rows: Integers, best: Grade = Grade.HIRE) -> Integers:
        """Those of the highest grade, up to `best`, that has enough to judge a ranker by."""
        for grade in range(best, Grade.CLICK, -1):
            if len(own := rows[self.pairs.grades[rows] >= grade]) >= _FEWEST_TO_JUDGE:
                return own
        return rows

    def sample(self, rows: Integers, most: int, rng: np.random.Generator) -> Integers:
        """At most `most` of `rows`, which the grades share equally as far as they can."""
        rows = rng.permutation(rows)
        grades, turns = self.pairs.grades[rows], np.empty(len(rows), np.int64)
        for grade in Grade:
            turns[grades == grade] = np.arange((grades == grade).sum())
        return rows[np.argsort(turns, kind="stable")[:most]]

    def latest(self, most: int) -> "TrainingSet":
        """With about `most` of the first tier's pairs in its fold, and only the ads of their time.

        Whatever embeds and searches every ad then costs the same however far back the data goes.
        """
        days, own = self.pairs.days, self.folds.first_tier
        if len(own) <= most or not self.pairs.dated:
            return self
        first_day = np.partition(days[own], -most)[-most]
        is_late = days >= first_day
        wanted = ~(self.filter_columns.closes < first_day)
        wanted[self.pairs.ads[is_late]] = wanted[self.histories.weights[is_late].indices] = True
        folds = Folds(*(each[is_late[each]] for each in vars(self.folds).values()))
        return replace(self, folds=folds).with_ads(np.flatnonzero(wanted))

    def with_ads(self, ads: Integers) -> "TrainingSet":
        """Only these, in this order, and their pairs. They include every ad of the folds' pairs."""
        places = np.full(len(self.ads), -1)
        places[ads] = np.arange(len(ads))
        rows = np.flatnonzero(places[self.pairs.ads] >= 0)
        pairs, histories = self.pairs[rows], self.histories[rows]
        return replace(
            self,
            ads=self.ads[ads],
            filter_columns=_stacked([self.filter_columns], ads),
            pairs=replace(pairs, ads=places[pairs.ads]),
            histories=replace(histories, weights=histories.weights[:, ads]),
            passed_over=self.passed_over[rows][:, ads],
            folds=Folds(
                *(np.flatnonzero(np.isin(rows, each)) for each in vars(self.folds).values())
            ),
        )


def prepare_training_set(
    dataset: Dataset,
    settings: Settings,
    side_information: SideInformation | None = None,
    split: Split | None = None,
    map_over: MapOver = map,
) -> TrainingSet:
    """Nothing that `split` holds out reaches the result. By default, the settings choose it."""
    split = split or splits.choose_split(dataset.interactions, settings)
    current_ads = with_assumed_closing(dataset.ads, settings.data.open_days)
    known = splits.training_part(replace(dataset, ads=current_ads.select(_AD_KEYS)), split)
    pair_frame = interests(known.interactions)
    dated_frame = on_open_days(pair_frame, known.ads)
    every_ad = ads_over_time(current_ads, dataset.earlier_ads, dated_frame)
    every_seeker = every_version(dataset.seekers, dataset.earlier_seekers, "seeker_id")
    # Rows are chosen and ordered by a few columns, so that the tables are never copied.
    seeker_keys = every_seeker.select("^(seeker_id|gender|until)$").with_row_index("row")
    used = seeker_keys[np.unique(rows_at(dated_frame, seeker_keys, "seeker_id"))]
    is_first = used["seeker_id"].is_first_distinct()
    firsts, others = used.filter(is_first), used.filter(~is_first)
    seeker_frame = pl.concat([firsts, others])
    seeker_rows = rows_at(dated_frame, seeker_frame, "seeker_id")
    every_seeker = every_seeker.drop(audit_only(settings), strict=False)
    genders = np.full(len(seeker_frame), np.nan, np.float32)
    if settings.adversary:
        genders = _genders(seeker_frame)
    ad_frame = every_ad.select(_AD_KEYS).with_row_index("row")
    ad_frame = ad_frame.join(known.ads, "ad_id", how="semi", maintain_order="left")
    places = Chunk(ad_frame).table("latitude", "longitude", "remote")
    ad_frame = ad_frame[geographic_order(places)]
    del places
    side_information = side_information or SideInformation()
    seeker_chunks, ad_chunks = (
        chunks_of(whole, chosen["row"], side_information.coder)
        for whole, chosen in ((every_seeker, firsts), (every_ad, ad_frame))
    )
    versions = chunks_of(every_seeker, others["row"], side_information.coder) if len(others) else []

    is_prior = len(pair_frame) < max(1, 0 if settings.adversary else settings.data.prior_below)
    embedded_ids = _embedded_ids(pair_frame) if settings.first_tier.known_ads else []
    featuriser, seekers, ads = fit_featuriser(
        seeker_chunks,
        ad_chunks,
        embedded_ids,
        settings,
        side_information,
        is_prior,
        map_over,
        versions,
    )
    parts, coverages = zip(*map_over(partial(_where, featuriser.groups), ad_chunks), strict=True)
    filter_columns = _stacked(parts)
    grades = pair_frame.select(pl.sum_horizontal("applied", "hired").cast(pl.Int8)).to_series()
    ad_rows, days = rows_at(dated_frame, ad_frame, "ad_id"), day_numbers(pair_frame["date"])
    pairs = Pairs(seeker_rows, ad_rows, days, grades.to_numpy())
    people = seeker_frame["seeker_id"].rank("dense").to_numpy().astype(np.int64)
    applied_on = day_numbers(pair_frame["applied_on"])
    radius_km = settings.data.radius_km
    if radius_km == "fitted":
        on_site = pairs[~filter_columns.remote[pairs.ads]]
        cosines = seekers.dense["position"][on_site.seekers] * filter_columns.positions[on_site.ads]
        radius_km = fit_radius(distance_km(cosines.sum(axis=1))) or "unlimited"
    reach_km = None if radius_km == "unlimited" else radius_km
    return TrainingSet(
        featuriser=featuriser,
        seekers=seekers,
        ads=ads,
        filter_columns=filter_columns,
        radius_km=reach_km,
        region_map=RegionMap([reduce(or_, coverages)], reach_km),
        pairs=replace(pairs, days=day_numbers(dated_frame["date"])),
        histories=(
            histories_before(pairs, people[seeker_rows], applied_on, len(ads))
            if settings.first_tier.history
            else Histories.none(len(pairs), len(ads))
        ),
        passed_over=passed_over(known.interactions, pair_frame, ad_frame),
        people=people,
        folds=_folds(pair_frame, settings),
        split=split.model_copy(update={"training_pairs": len(pairs)}),
        pair_hashes=np.sort(splits.pair_hashes(pair_frame)),
        genders=genders,
    )


def _sameness(keys: Integers) -> csr_array | None:
    """[keys, keys]: true where two are equal. It is `None` if all differ."""
    if np.bincount(keys).max(initial=0) < 2:
        return None
    members = csr_array((np.ones(len(keys), np.bool_), (np.arange(len(keys)), keys)))
    return members @ members.T


def _where(groups: Mapping[str, str], ads: Chunk) -> tuple[FilterColumns, Coverage]:
    table = ads.table(*(name for name in ads.whole.columns if name not in _NOT_FILTERED))
    return FilterColumns.of(table, groups), Coverage.of(DEFAULT_SHARD, table)


def _stacked(parts: Sequence[FilterColumns], rows: Integers | slice = slice(None)) -> FilterColumns:
    def column(name: str) -> Any:
        own = [getattr(part, name) for part in parts]
        if isinstance(own[0], Labels):
            return Labels.of_texts(np.concatenate([each.values[each.codes] for each in own])[rows])
        return np.concatenate(own)[rows]

    return FilterColumns(**{each.name: column(each.name) for each in fields(FilterColumns)})


def audit_only(settings: Settings) -> list[str]:
    """The seekers' protected attributes, which no ranker reads."""
    return ["gender"] if settings.features.age else ["gender", "age"]


def with_assumed_closing(ads: pl.DataFrame, open_days: int) -> pl.DataFrame:
    """For sampling and evaluation only. In serving, an ad with no `closes` stays open."""
    if "opens" not in ads.columns:
        return ads
    assumed = pl.col("opens") + pl.duration(days=open_days)
    return ads.with_columns(closes=pl.coalesce(pl.col("^closes$"), assumed))


def on_open_days(pairs: pl.DataFrame, ads: pl.DataFrame) -> pl.DataFrame:
    """Moves each pair that was recorded after its ad closed, as hires often are, to an open day.

    The day is spread over the ad's life. On its last day, the right ad would stand out by its age.
    """
    if "closes" not in ads.columns:
        return pairs
    periods = ads.select("ad_id", "closes", first=pl.coalesce(pl.col("^opens$"), "closes"))
    days_open = (pl.col("closes") - pl.col("first")).dt.total_days() + 1
    draws = pl.Series(splits.pair_hashes(pairs) >> 32, dtype=pl.Int64)
    moved = pl.col("first") + pl.duration(days=pl.lit(draws) % days_open)
    return (
        pairs.join(periods, "ad_id", maintain_order="left")
        .with_columns(date=pl.when(pl.col("date") > pl.col("closes")).then(moved).otherwise("date"))
        .drop("first", "closes")
    )


def _genders(seekers: pl.DataFrame) -> Floats:
    """The commonest gender against any others."""
    genders = as_keys(seekers.get_column("gender", default=pl.Series(dtype=pl.String)))
    usual = genders == (genders.drop_nulls().mode().min() or "")
    if min(usual.sum(), (~usual).sum()) < _FEWEST_OF_A_GENDER:
        raise InvalidInputError(
            f"the adversary needs {_FEWEST_OF_A_GENDER} seekers of each of two genders, with "
            "interactions; fill in the seekers' gender column, or train without it"
        )
    return usual.cast(pl.Float32).to_numpy()


def _embedded_ids(pairs: pl.DataFrame) -> list[str]:
    """The ads that get an id embedding: those with enough pairs, the most recently active first."""
    ads = pairs.group_by("ad_id").agg(pl.len(), pl.col("date").max())
    ads = ads.filter(pl.col("len") >= _FEWEST_PAIRS_TO_EMBED_AN_ID)
    ads = ads.sort("date", "len", "ad_id", descending=True)
    return ads["ad_id"][:_MOST_ID_EMBEDDINGS].to_list()


def _folds(pairs: pl.DataFrame, settings: Settings) -> Folds:
    split = settings.split
    keys = splits.split_keys(pairs, splits.split_kind(pairs, split.by), f"roles {settings.seed}")
    reranker_from = validation_from = np.inf
    if len(pairs) >= splits.FEWEST_TO_HOLD_OUT:
        reranker_from = splits.threshold(keys, split.reranker_share + split.validation_share)
        validation_from = splits.threshold(keys, split.validation_share)
    return Folds(
        first_tier=np.flatnonzero(keys < reranker_from),
        reranker=np.flatnonzero((keys >= reranker_from) & (keys < validation_from)),
        validation=np.flatnonzero(keys >= validation_from),
    )


def geographic_order(ads: Table) -> Integers:
    """By band of latitude and then by longitude, so that a radius can reject whole blocks."""
    bands = np.where(in_reach_of_all(ads), np.inf, ads.numbers("latitude") // _BAND_DEGREES)
    return np.lexsort((ads.numbers("longitude"), bands))
