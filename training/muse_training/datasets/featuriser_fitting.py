"""Fitting the featuriser and the search radius to training data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from muse_jobs.features import terms
from muse_jobs.features.bags import Categories, Vocabulary
from muse_jobs.features.columns import TOWER_COLUMNS
from muse_jobs.features.dense import SET_BITS, SetVocabularies
from muse_jobs.features.featuriser import Features, Featuriser, Side
from muse_jobs.features.geography import Grid
from muse_jobs.features.prior_words import prior_words
from muse_jobs.numeric.arrays import Doubles
from muse_jobs.numeric.rows import joined_rows
from muse_jobs.occupations.coder import OccupationCoder
from muse_training.cluster.processes import MapOver
from muse_training.datasets.chunks import Chunk
from muse_training.datasets.heap import trim_heap
from muse_training.datasets.survey import SETS, Survey, fit_grid, fit_scaler, survey, usual_skills
from muse_training.datasets.vocabularies import (
    FEWEST_SEEKERS,
    OwnBags,
    TermCounts,
    choose_vocabulary,
    extended,
)
from muse_training.settings import FeatureSettings, Settings

_TERM_BAGS = ("categorical", "words", "skills")
_RADIUS_QUANTILE = 0.995
_RADIUS_MARGIN = 1.25
_RADIUS_RANGE_KM = (25.0, 500.0)
_FEWEST_DISTANCES = 200
_MOST_ID_EMBEDDINGS = 50_000
_WORD_BUCKETS, _MOST_IDF = 8_192, 6.3
_USUAL_TERMS, _USUAL_SPREAD = 64, 0.018


@dataclass(frozen=True)
class SideInformation:
    """What comes from outside the dataset: from a taxonomy, a text encoder or a model."""

    coder: OccupationCoder = field(default_factory=OccupationCoder)
    groups: Mapping[str, str] = field(default_factory=dict)
    skills: Mapping[str, Sequence[str]] = field(default_factory=dict)
    earlier: Featuriser | None = None
    """That of a model which is being updated. It is kept, with the new terms, places and ads."""


class Fitted(NamedTuple):
    featuriser: Featuriser
    seekers: Features
    ads: Features


class _Draft(NamedTuple):
    """A chunk's features, less the bags that wait for their vocabularies."""

    features: Features
    bags: dict[str, OwnBags]


def fit_featuriser(
    seekers: Sequence[Chunk],
    ads: Sequence[Chunk],
    embedded_ids: list[str],
    settings: Settings,
    side_information: SideInformation,
    is_prior: bool = False,
    map_over: MapOver = map,
    other_versions: Sequence[Chunk] = (),
) -> Fitted:
    """Reads each row's terms once, both to choose the vocabularies and to make its bags.

    The `other_versions` of those seekers follow them in the result. Nothing is fitted to them, so
    that one person never counts as `FEWEST_SEEKERS`.
    """
    tasks: list[tuple[Side, Chunk]] = [("seeker", each) for each in (*seekers, *other_versions)]
    first_ad = len(tasks)
    tasks += [("ad", each) for each in ads]
    sides = slice(len(seekers)), slice(first_ad, None)
    every_row = slice(first_ad), slice(first_ad, None)
    choose = partial(choose_vocabulary, is_prior=is_prior)
    surveys = [*map_over(survey, tasks)]
    of_seekers, of_ads = (surveys[side] for side in sides)
    sets = {}
    for name in SETS:
        own, theirs = (TermCounts.of(each.sets[name] for each in surveys[side]) for side in sides)
        sets[name] = Categories(terms=choose(own, theirs, SET_BITS).terms)
    usual = usual_skills(each.skills for each in of_ads)
    featuriser = Featuriser(
        columns=TOWER_COLUMNS,
        categorical=Categories(),
        words=Vocabulary(),
        skills=Categories(),
        default_skills=terms.skills_by_key(usual, side_information.skills),
        groups=terms.groups_by_key(side_information.groups),
        text_width=max(each.text_width for each in surveys),
        grid=fit_grid(of_seekers, of_ads, settings.features),
        sets=SetVocabularies(**sets),
        scalers={"seeker": fit_scaler(of_seekers, FEWEST_SEEKERS), "ad": fit_scaler(of_ads)},
        embedded_ids=Vocabulary(terms=embedded_ids),
        permanent_contracts=settings.data.permanent_contracts,
        is_prior=is_prior,
    )
    if earlier := side_information.earlier:
        featuriser = _continued(earlier, featuriser, of_seekers, of_ads, settings.features)
    del surveys, of_seekers, of_ads
    trim_heap()
    drafts: list[_Draft] = [*map_over(partial(_draft, featuriser), tasks)]

    def vocabulary(bag: str, *, idf: bool) -> Vocabulary:
        own, theirs = (TermCounts.of(each.bags[bag] for each in drafts[side]) for side in sides)
        chosen = choose(own, theirs, most := settings.features.max_terms, idf=idf)
        if earlier is None:
            return chosen
        return extended(getattr(earlier, bag), chosen, most, {*own.counts, *theirs.counts})

    categorical, words = vocabulary("categorical", idf=is_prior), vocabulary("words", idf=True)
    vocabularies = {
        "categorical": Categories(terms=categorical.terms, idf=categorical.idf),
        "words": _open_ended(words) if is_prior else words,
        "skills": Categories(terms=vocabulary("skills", idf=False).terms),
    }
    featuriser = featuriser.model_copy(update=vocabularies)
    if is_prior:  # Its bags also hold unknown words, and a little of the average ad.
        bags = vstack([each.bags["categorical"].over(categorical) for each in drafts[sides[1]]])
        featuriser = featuriser.model_copy(update={"usual_categories": _usual(bags)})
        parts = [*map_over(partial(_featurised, featuriser), tasks)]
    else:
        parts = []
        while drafts:  # Each is freed as soon as it is finished.
            features, raw = drafts.pop(0)
            finished = {name: raw[name].over(vocabularies[name]) for name in _TERM_BAGS}
            parts.append(replace(features, **finished))
            trim_heap()
    own_parts, their_parts = ([vars(each) for each in parts[side]] for side in every_row)
    del parts
    return Fitted(featuriser, _stacked(own_parts), _stacked(their_parts))


def _continued(
    earlier: Featuriser,
    fitted: Featuriser,
    seekers: Sequence[Survey],
    ads: Sequence[Survey],
    settings: FeatureSettings,
) -> Featuriser:
    """All but the bags' vocabularies. What the networks have learned to read keeps its meaning."""
    grid = earlier.grid
    own = fit_grid(seekers, ads, settings.model_copy(update={"grid_spacing_km": grid.spacing_km}))
    if own.spacing_km == grid.spacing_km:
        points = [*dict.fromkeys([*grid.points, *own.points])][: settings.max_grid_points]
        grid = Grid(points=points, spacing_km=grid.spacing_km, tau=grid.tau)
    sets = {
        name: Categories(terms=extended(known, getattr(fitted.sets, name), SET_BITS).terms)
        for name, known in earlier.sets
    }
    ids = [*dict.fromkeys([*fitted.embedded_ids.terms, *earlier.embedded_ids.terms])]
    changes = {
        "default_skills": fitted.default_skills | earlier.default_skills,
        "text_width": earlier.text_width,
        "grid": grid,
        "sets": SetVocabularies(**sets),
        "scalers": earlier.scalers,
        "embedded_ids": Vocabulary(terms=ids[:_MOST_ID_EMBEDDINGS]),
    }
    return fitted.model_copy(update=changes)


def _draft(featuriser: Featuriser, task: tuple[Side, Chunk]) -> _Draft:
    side, table, columns = task[0], task[1].table(), featuriser.columns
    documents = (
        terms.categorical(
            table, columns["categorical"], featuriser.permanent_contracts, featuriser.groups
        ),
        (prior_words if featuriser.is_prior else terms.words)(table, columns["words"]),
        terms.skills(table, featuriser.default_skills),
    )
    empty = csr_array((table.size, 1), dtype=np.float32)
    bags = dict(zip(_TERM_BAGS, map(OwnBags.of, documents), strict=True))
    return _Draft(featuriser.with_bags(table, side, empty, empty, empty), bags)


def _featurised(featuriser: Featuriser, task: tuple[Side, Chunk]) -> Features:
    return featuriser.featurise(task[1].table(), task[0])


def _stacked(parts: list[dict[str, Any]]) -> Features:
    """It empties the parts a column at a time, so that no second copy of them is ever held."""
    columns = {}
    for name in [*parts[0]]:
        own = [part.pop(name) for part in parts]
        trim_heap()
        columns[name] = joined_rows(own)
    return Features(**columns)


def _open_ended(words: Vocabulary) -> Vocabulary:
    """With room for the words of tomorrow's ads. The prior cannot learn that `senior` says little,
    so it squares each weight, up to that of a word that is rare enough to be specific.
    """
    idf = [round(min(each, _MOST_IDF) ** 2, 4) for each in words.idf or ()]
    idf += [max(idf, default=1.0)] * _WORD_BUCKETS
    return Vocabulary(terms=words.terms, idf=idf, buckets=_WORD_BUCKETS)


def _usual(ads: csr_array) -> dict[int, float]:
    """The ads' commonest features, scaled so that their cosines with the ads vary only a little."""
    mean = ads.mean(axis=0)
    mean[np.argsort(-mean, kind="stable")[_USUAL_TERMS:]] = 0
    spread = max(float((ads @ mean).std()), _USUAL_SPREAD)
    scale = _USUAL_SPREAD / spread
    return {int(term): round(float(mean[term] * scale), 6) for term in np.flatnonzero(mean)}


def fit_radius(distances_km: Doubles) -> float | None:
    """A radius that holds nearly every pair, or `None` if the data shows no useful one."""
    distances_km = distances_km[~np.isnan(distances_km)]
    if len(distances_km) < _FEWEST_DISTANCES:
        return None
    radius = float(np.ceil(np.quantile(distances_km, _RADIUS_QUANTILE) * _RADIUS_MARGIN))
    least, most = _RADIUS_RANGE_KM
    return max(radius, least) if radius <= most else None
