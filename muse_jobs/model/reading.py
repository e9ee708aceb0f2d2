"""Reading tables for a model: with its training's settings, and the columns that it relies on."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from itertools import compress

from muse_jobs.features.columns import CATEGORICAL, Category
from muse_jobs.features.featuriser import Featuriser, Side
from muse_jobs.io.tables.dataset import EARLIER, Dataset, DatasetSource, read_dataset
from muse_jobs.io.tables.remembered import Expectation, expecting
from muse_jobs.io.tables.settings import TrainingFile
from muse_jobs.model.folder import Model
from muse_jobs.places.frames import located_dataset
from muse_jobs.schema.columns import ADS, INTERACTIONS, SEEKERS, Schema


def reading_for(*models: Model, also_read: Collection[str] = ()) -> AbstractContextManager[None]:
    """Inside it, every reader follows the models' table settings, under any `--settings`.

    A file is refused if it lacks a column that a model relies on and has an unread header, which
    may be that column under another name. The headers in `also_read` count as read.
    """
    return expecting(
        _expectation(model, schema, also_read)
        for model in models
        for schema in (SEEKERS, ADS, INTERACTIONS, *EARLIER)
        if schema not in EARLIER or schema.name in model.card.tables
    )


def read_dataset_for(source: DatasetSource, *models: Model) -> Dataset:
    """With coordinates for the rows that name a place, from the first model that knows places."""
    dataset = read_dataset(source)
    if not models:
        return dataset
    best = next((model for model in models if model.card.mean_lengths), models[0])
    return located_dataset(dataset, best.gazetteer)


def _expectation(model: Model, schema: Schema, also_read: Collection[str]) -> Expectation:
    stand_ins = {"occupation": "title"} if model.card.has_taxonomy else {}
    if model.card.mean_lengths:
        stand_ins |= {"latitude": "place", "longitude": "place", "place": "latitude"}
    if model.card.skill_matcher:
        stand_ins["skills"] = "text"
    if trained := model.card.tables.get(schema.name):
        return Expectation(schema, trained, stand_ins, also_read)
    if model.card.tables:  # It learned from ads alone.
        return Expectation(schema, TrainingFile(), stand_ins, also_read)
    # A model in format 1 recorded no files. Its words may be from titles, from texts or from both.
    if schema is INTERACTIONS:
        inputs = set() if model.card.split.by == "seekers" else {"date"}
    else:
        inputs = set(_learned_columns(model.featuriser, "ad" if schema is ADS else "seeker"))
    trained = TrainingFile(relied_on=[each.name for each in schema.columns if each.name in inputs])
    return Expectation(schema, trained, stand_ins | {"title": "text"}, also_read)


def _learned_columns(featuriser: Featuriser, side: Side) -> Iterator[str]:
    """Those of the signature's columns that training saw, less any that have a lower weight.

    The two sides share their vocabularies, so a term counts for both.
    """
    columns, scales = featuriser.columns, featuriser.scalers[side].scales
    yield from compress(columns["numbers"], scales)
    learned = {Category(term.partition("=")[0]) for term in featuriser.categorical.terms}
    yield from (name for name in columns["categorical"] if CATEGORICAL[name] in learned)
    if featuriser.words.terms:
        yield "title"
    if set(featuriser.skills.terms).difference(*featuriser.default_skills.values()):
        yield "skills"
