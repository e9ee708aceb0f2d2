"""Auditing a model, or a table of recommendations, on a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.dataset import Dataset, DatasetSource, distinct_pairs, name_of
from muse_jobs.io.tables.opening import TableSource
from muse_jobs.model.folder import Model
from muse_jobs.model.reading import read_dataset_for, reading_for
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.occupations.coder import OccupationCoder
from muse_jobs.ranking.rankers import ranker_name
from muse_jobs.schema.table import Table
from muse_training.datasets.splits import sample_seekers
from muse_training.datasets.trained_pairs import UnknownPairsError, stage_notes, stages_to_score
from muse_training.fairness.audit.attribute import Attribute, read_attribute
from muse_training.fairness.audit.controls import CONTROLS, controls_in
from muse_training.fairness.audit.estimates import group_sizes
from muse_training.fairness.audit.findings import outcome_finding, recall_finding
from muse_training.fairness.audit.gaps import PERMANENT_CONTRACTS, measure_gaps
from muse_training.fairness.audit.gate import Limit
from muse_training.fairness.audit.outcomes import require_outcomes
from muse_training.fairness.audit.recall import (
    CUTOFF,
    found_by_model,
    found_in_lists,
    recall_by_group,
)
from muse_training.fairness.audit.recommendations import read_recommendations, recommendations_of
from muse_training.fairness.audit.results import Results


@dataclass(frozen=True)
class Study:
    attribute: str
    outcomes: Sequence[str]
    top: int
    ranker: str | None
    limits: Sequence[Limit]
    max_seekers: int


@dataclass(frozen=True)
class _Answers:
    """What the audited system did."""

    name: str
    dataset: Dataset
    lists: pl.DataFrame
    found: pl.DataFrame | None
    warnings: list[str]
    permanent_contracts: Sequence[str] = PERMANENT_CONTRACTS


def run_audit(audited: Model | TableSource, source: DatasetSource, study: Study) -> Results:
    outcomes = list(dict.fromkeys([*study.outcomes, *(limit.outcome for limit in study.limits)]))
    require_outcomes(outcomes)
    if isinstance(audited, Path) and not audited.exists():
        raise InvalidInputError(f"{audited}: no such model folder or table of recommendations")
    if isinstance(audited, Path) and audited.is_dir():
        audited = Model.open(audited)
    models = [audited] if isinstance(audited, Model) else []
    with reading_for(*models, also_read=[study.attribute.partition("=")[0]]):
        whole = read_dataset_for(source, *models)
        attribute = read_attribute(source, whole.seekers, study.attribute)
    if isinstance(audited, Model):
        asked = sample_seekers(attribute.members, study.max_seekers)
        whole = _of_seekers(whole, asked)  # The other seekers' memory is needed for the ads.
        answers = _of_model(audited, whole, study)
    else:
        asked = attribute.members
        answers = _of_table(audited, whole, asked, study)
    comparisons = measure_gaps(
        answers.dataset,
        answers.lists,
        attribute,
        outcomes,
        top=study.top,
        permanent_contracts=answers.permanent_contracts,
    )
    recalls = [] if answers.found is None else recall_by_group(answers.found, attribute)
    members = attribute.members.join(answers.dataset.seekers, "seeker_id", how="semi")
    sizes = group_sizes(members["in_first"].to_numpy())
    controls = controls_in(answers.dataset.seekers, attribute.column)
    warnings = list(answers.warnings)
    if lacking := [name for name in CONTROLS if name not in (*controls, attribute.column)]:
        warnings.append(f"not held equal, as the seekers lack them: {', '.join(lacking)}")
    if sizes and len(members) < len(attribute.members):
        warnings.append(
            f"the audit is of {len(members):,} of the {len(attribute.members):,} seekers"
        )
    if group_sizes(asked["in_first"].to_numpy()):
        warnings += _unanswered(asked, answers.lists, attribute)
    return Results(
        audited=answers.name,
        dataset=name_of(source),
        attribute=attribute.column,
        groups=(attribute.first, attribute.second),
        seekers=sizes,
        top=study.top,
        controls=controls,
        warnings=warnings,
        recall=recalls,
        recall_findings=[recall_finding(recall, attribute) for recall in recalls],
        comparisons=comparisons,
        findings={
            name: outcome_finding(
                {c.source: c for c in comparisons if c.outcome == name}, attribute
            )
            for name in outcomes
        },
        checks=[limit.judge(comparisons) for limit in study.limits],
    )


def _of_seekers(dataset: Dataset, seekers: pl.DataFrame) -> Dataset:
    chosen = pl.col("seeker_id").is_in(seekers["seeker_id"].implode())
    events = dataset.interactions.filter(chosen)
    return replace(dataset, seekers=dataset.seekers.filter(chosen), interactions=events)


def _of_model(model: Model, dataset: Dataset, study: Study) -> _Answers:
    ranker = ranker_name(model, name=study.ranker)
    lists = recommendations_of(model, dataset, top=study.top, ranker=ranker)
    untested = "recall was not measured, as the model trained on every pair; use --test-share"
    if distinct_pairs(dataset.interactions).is_empty():
        untested = "recall was not measured, as there is no application or hire"
    try:
        (stage,) = stages_to_score([model], dataset.interactions)
        found = found_by_model(stage, ranker, dataset)
    except UnknownPairsError as error:
        stage, found, untested = model, None, f"recall was not measured: {error}"
    return _Answers(
        f"model {model.card.id}, ranking with {ranker}",
        _with_matched_occupations(dataset, model),
        lists,
        found,
        [untested] if found is None else [f"for recall, {each}" for each in stage_notes([stage])],
        model.card.settings["data"]["permanent_contracts"],
    )


def _of_table(table: TableSource, whole: Dataset, asked: pl.DataFrame, study: Study) -> _Answers:
    path = table if isinstance(table, Path) else "<recommendations>"
    if study.ranker:
        raise InvalidInputError(f"--ranker needs a model, and {path} is a table")
    lists = read_recommendations(table, whole)
    listed = asked.join(lists, "seeker_id", how="semi")
    sample = _of_seekers(whole, sample_seekers(listed, study.max_seekers))
    warnings = [
        "recall counts every pair in the dataset, so it means little if the system trained on "
        "them or left them out as already seen"
    ]
    if not (lists["rank"] >= CUTOFF).any():
        warnings.append(f"recall@{CUTOFF} is of lists that are all shorter than {CUTOFF}")
    return _Answers(f"the table {path}", sample, lists, found_in_lists(lists, sample), warnings)


def _with_matched_occupations(dataset: Dataset, model: Model) -> Dataset:
    """Rows with only a title get the occupation that the model reads in it."""
    coder = replace(OccupationCoder.of(model, EmbeddedRuntime(model)), text_vectors=False)

    def matched(rows: pl.DataFrame) -> pl.DataFrame:
        absent = (name for name in ("title", "occupation") if name not in rows.columns)
        whole = rows.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
        titles = whole.filter(pl.col("occupation").is_null()).select("title").drop_nulls().unique()
        codes = pl.Series(coder(Table.from_frame(titles)).texts("occupation"), dtype=pl.String)
        found = pl.col("title").replace_strict(
            titles["title"], codes, default=None, return_dtype=pl.String
        )
        return whole.with_columns(occupation=pl.coalesce("occupation", found))

    return replace(dataset, seekers=matched(dataset.seekers), ads=matched(dataset.ads))


def _unanswered(members: pl.DataFrame, lists: pl.DataFrame, attribute: Attribute) -> list[str]:
    """Getting no recommendation at all is a gap that no outcome shows."""
    in_first = members["in_first"].to_numpy()
    missed = ~members["seeker_id"].is_in(lists["seeker_id"].implode()).to_numpy()
    if missed.mean() < 0.01:
        return []
    return [
        f"no recommendation was made to {missed[in_first].mean():.0%} of {attribute.first} "
        f"and {missed[~in_first].mean():.0%} of {attribute.second} seekers"
    ]
