"""Evaluating a model on a dataset, beside a champion and baselines."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.dataset import Dataset, DatasetSource, name_of
from muse_jobs.model.folder import Model, Split
from muse_jobs.model.reading import read_dataset_for, reading_for
from muse_jobs.ranking.rankers import PREFERENCES, RANKERS
from muse_training.cluster.devices import own_torch_state
from muse_training.datasets.featuriser_fitting import SideInformation
from muse_training.datasets.heap import trim_heap
from muse_training.datasets.open_ads import open_on
from muse_training.datasets.trained_pairs import stage_notes, stages_to_score
from muse_training.datasets.training_set import (
    TrainingSet,
    prepare_training_set,
    with_assumed_closing,
)
from muse_training.evaluation import systems
from muse_training.evaluation.baselines import tf_idf
from muse_training.evaluation.baselines.baseline import Baseline
from muse_training.evaluation.baselines.boosted_trees import fit_boosted_trees
from muse_training.evaluation.baselines.dropoutnet import fit_dropoutnet
from muse_training.evaluation.baselines.popularity import fit_popularity
from muse_training.evaluation.baselines.training_data import trained_part, within_budget
from muse_training.evaluation.baselines.tuned_preferences import fit_preferences
from muse_training.evaluation.metrics import METRICS, exposure
from muse_training.evaluation.overlap import overlaps
from muse_training.evaluation.queries import build_test_queries
from muse_training.evaluation.results import KIND, Gate, Results, Role, System, score_groups
from muse_training.settings import FeatureSettings, Settings
from muse_training.train.skill_cache import infer_for_training

CHAMPION = "other model"
_FEWEST_SEEKERS_TO_GATE = 50
_SEEKERS, _SEEKERS_IN_A_LARGE_MARKET = 5_000, 1_000
_OPEN_ADS_IN_A_LARGE_MARKET = 200_000


@dataclass(frozen=True)
class GateRule:
    """A release fails if `metric` on these `pairs` is more than `max_drop` below the champion's."""

    max_drop: float
    metric: str
    pairs: str

    def __post_init__(self) -> None:
        if not self.max_drop >= 0:
            raise InvalidInputError(f"--max-drop must be 0 or more, not {self.max_drop}")
        if self.metric not in METRICS:
            raise InvalidInputError(f"no metric {self.metric!r}; choose from {', '.join(METRICS)}")

    def judge(self, results: Results) -> Gate:
        group = results.groups[KIND].get(self.pairs)
        if group is None or group.seekers < _FEWEST_SEEKERS_TO_GATE:
            raise InvalidInputError(
                f"a gate needs test pairs ({self.pairs}) of {_FEWEST_SEEKERS_TO_GATE} seekers that "
                f"neither model trained on, and there are {group.seekers if group else 0}"
            )
        change = group.systems[CHAMPION].lead_of_reference[self.metric]
        return Gate(**vars(self), change=change, passed=change.value >= -self.max_drop)


def run_evaluation(
    model: Model,
    source: DatasetSource,
    *,
    earlier: DatasetSource | None = None,
    champion: Model | None = None,
    gate: GateRule | None = None,
    baselines: bool = True,
    max_seekers: int | None = None,
) -> Results:
    if gate and not champion:
        raise InvalidInputError("--max-drop needs --against, the model to compare with")
    models = [model, champion] if champion else [model]
    with reading_for(*models):
        dataset = read_dataset_for(source, *models)
        history = read_dataset_for(earlier, *models) if earlier else None
    models = stages_to_score(models, dataset.interactions)
    model, champion = models[0], models[-1] if champion else None
    trained_with = model.card.settings
    # Baselines use history and id embeddings even if the model does not. Format 1 always read age.
    shared = {name: trained_with[name] for name in ("seed", "data", "split")}
    shared["data"] = shared["data"] | {"prior_below": 0}
    settings = Settings(
        **shared, features=FeatureSettings(**{"age": True} | trained_with["features"])
    )
    open_days, limits = settings.data.open_days, []
    if max_seekers is None and baselines and not gate and _is_large(dataset, open_days):
        max_seekers = _SEEKERS_IN_A_LARGE_MARKET
        limits.append(
            f"XGBoost scores every ad in reach, so with over {_OPEN_ADS_IN_A_LARGE_MARKET:,} open "
            f"ads at most {max_seekers:,} seekers are tested; --max-seekers sets another number"
        )
    test_queries = build_test_queries(
        dataset, history, models, open_days=open_days, max_seekers=max_seekers or _SEEKERS
    )
    if gate and not test_queries.held_out:
        raise InvalidInputError("a gate needs pairs that neither model trained on; there are none")
    runs, described, warnings = {}, {}, [*test_queries.warnings, *limits]
    trained = (
        trained_part(model, [dataset, history] if history else [dataset]) if baselines else None
    )
    if trained:
        trained, left_out = within_budget(trained, open_days)
        warnings += left_out
    del dataset, history
    ad_count = test_queries.ads["ad_id"].n_unique()  # An ad may have several versions.

    def run(family: systems.Family, role: Role | None, tuning: Mapping[str, float]) -> None:
        title = f"Ranking with {next(iter(family.rankers)) if role else 'the model'}"
        for name, done in systems.run_family(family, test_queries, title).items():
            runs[name] = done
            described[name] = System(
                role=role or _role_of(name),
                cpu_ms_a_query=done.cpu_seconds * 1e3 / len(test_queries.rows),
                exposure=exposure(done.shown, ad_count),
                tuning=dict(tuning),
            )
        trim_heap()

    own = systems.model_family(model)
    run(own, None, {})
    if champion:
        run(systems.champion_family(champion, CHAMPION), "rival", {})
    if baselines:
        featuriser, coder = model.featuriser, own.encoder.occupation_coder
        encoder, ranker = tf_idf.tf_idf(featuriser, test_queries.ads)
        run(systems.Family(encoder, model.card.radius_km, {tf_idf.NAME: ranker}), "baseline", {})
        side_information = SideInformation(coder, featuriser.groups, featuriser.default_skills)
        training_set = (
            _training_set(trained, settings, side_information, model.card.split)
            if trained
            else None
        )
        del trained
        if training_set is None and model.card.split.training_pairs:
            warnings.append(
                "too few of the model's training pairs are here to fit baselines; "
                "give its training data with --history"
            )
        elif training_set:
            for baseline in _fit_baselines(training_set, settings.seed):
                family = systems.baseline_family(baseline, training_set, coder)
                run(family, "baseline", baseline.tuning)

    reference = model.card.default_ranker
    results = Results(
        model_id=model.served.card.id,
        dataset=name_of(source),
        split=model.card.split,
        reference=reference,
        queries=len(test_queries.rows),
        ads=ad_count,
        warnings=[*stage_notes(models), *warnings],
        systems=described,
        groups=score_groups(test_queries, runs, reference),
        overlaps=overlaps({name: runs[name] for name in runs if described[name].role != "facets"}),
    )
    return results.model_copy(update={"gate": gate.judge(results)}) if gate else results


def _role_of(name: str) -> Role:
    if name == PREFERENCES:
        return "baseline"
    return "muse" if name in RANKERS else "facets"


def _is_large(dataset: Dataset, open_days: int) -> bool:
    """By the ads that are open on the day of the last event."""
    last = dataset.interactions.select(pl.max("date").to_physical()).item()
    periods = with_assumed_closing(dataset.ads.select("^(ad_id|opens|closes)$"), open_days)
    return len(open_on(last, periods)) > _OPEN_ADS_IN_A_LARGE_MARKET


def _training_set(
    trained: Dataset, settings: Settings, side_information: SideInformation, split: Split
) -> TrainingSet | None:
    infer_for_training(side_information.coder, trained)
    with progress_bar("Fitting features for the baselines"):
        training_set = prepare_training_set(trained, settings, side_information, split)
    return training_set if len(training_set.folds.validation) else None


def _fit_baselines(training_set: TrainingSet, seed: int) -> Iterator[Baseline]:
    yield fit_popularity(training_set)
    for name, fit in (
        ("preferences", fit_preferences),
        ("DropoutNet", fit_dropoutnet),
        ("XGBoost", fit_boosted_trees),
    ):
        with progress_bar(f"Tuning {name}"), threadpool_limits(1, "blas"), own_torch_state():
            baseline = fit(training_set, np.random.default_rng(seed))
        trim_heap()
        yield baseline
