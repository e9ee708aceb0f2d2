"""Fitting the featuriser and the search radius to training data."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, compress, count
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from muse_jobs.features import terms
from muse_jobs.features.bags import Categories, Vocabulary
from muse_jobs.features.categories import category_key, category_keys
from muse_jobs.features.columns import TOWER_COLUMNS
from muse_jobs.features.dense import SET_BITS, SetVocabularies, contracts_of
from muse_jobs.features.featuriser import TEXT_EMBEDDING, Features, Featuriser, Scaler, raw_numbers
from muse_jobs.features.geography import KM_PER_DEGREE, Grid, occupied_cells
from muse_jobs.features.prior_words import prior_words
from muse_jobs.numeric.arrays import Doubles
from muse_jobs.occupations.coder import OccupationCoder
from muse_jobs.schema.table import Table
from muse_training.settings import FeatureSettings, Settings

_DEFAULT_SKILL_SHARE = 0.3
_RADIUS_QUANTILE = 0.995
_RADIUS_MARGIN = 1.25
_RADIUS_RANGE_KM = (25.0, 500.0)
_FEWEST_DISTANCES = 200
_WORD_BUCKETS, _MOST_IDF = 8_192, 6.3
_USUAL_TERMS, _USUAL_SPREAD = 64, 0.018
_FEWEST_SEEKERS = 5
"""A model keeps a term, a place or a mean from seekers alone only if this many contribute."""


@dataclass(frozen=True)
class SideInformation:
    """What comes from outside the dataset: from a taxonomy, and from a text encoder."""

    coder: OccupationCoder = field(default_factory=OccupationCoder)
    groups: Mapping[str, str] = field(default_factory=dict)
    skills: Mapping[str, Sequence[str]] = field(default_factory=dict)


class Fitted(NamedTuple):
    featuriser: Featuriser
    seekers: Features
    ads: Features


def fit_featuriser(
    seekers: Table,
    ads: Table,
    embedded_ids: list[str],
    settings: Settings,
    side_information: SideInformation,
    is_prior: bool = False,
) -> Fitted:
    """Reads each row's terms once, both to choose the vocabularies and to make its bags."""
    sides, most, columns = (seekers, ads), settings.features.max_terms, TOWER_COLUMNS
    permanent = settings.data.permanent_contracts
    groups = terms.groups_by_key(side_information.groups)
    default_skills = terms.skills_by_key(usual_skills(ads), side_information.skills)
    fit = partial(_fit_bags, seekers=seekers.size, most=most, is_prior=is_prior)
    categorical, categorical_bags = fit(
        (terms.categorical(side, columns["categorical"], permanent, groups) for side in sides),
        idf=is_prior,
    )
    words_of = partial(prior_words if is_prior else terms.words, columns=columns["words"])
    words, word_bags = fit(map(words_of, sides), idf=True)
    if is_prior:
        words = _open_ended(words)
        word_bags = words.bags(chain.from_iterable(map(words_of, sides)))
    skills, skill_bags = fit(terms.skills(side, default_skills) for side in sides)
    embeddings = (each for side in sides for each in side.columns.get(TEXT_EMBEDDING, ()))

    def set_of(lists: Iterable[Iterable[Sequence[str]]]) -> Categories:
        documents = ((dict.fromkeys(category_keys(row), 1.0) for row in side) for side in lists)
        return Categories(terms=fit(documents, most=SET_BITS)[0].terms)

    featuriser = Featuriser(
        columns=columns,
        categorical=Categories(terms=categorical.terms, idf=categorical.idf),
        words=words,
        skills=Categories(terms=skills.terms),
        default_skills=default_skills,
        groups=groups,
        text_width=next((len(each) for each in embeddings if each is not None), 0),
        grid=_grid(sides, settings.features),
        sets=SetVocabularies(
            contracts=set_of(map(contracts_of, sides)),
            languages=set_of(side.lists("languages") for side in sides),
            licences=set_of(side.lists("licences") for side in sides),
        ),
        scalers={"seeker": _scaler(seekers, _FEWEST_SEEKERS), "ad": _scaler(ads)},
        embedded_ids=Vocabulary(terms=embedded_ids),
        permanent_contracts=permanent,
        is_prior=is_prior,
        usual_categories=_usual(categorical_bags[seekers.size :]) if is_prior else {},
    )
    bags = categorical_bags, word_bags, skill_bags
    return Fitted(
        featuriser,
        featuriser.with_bags(seekers, "seeker", *(bag[: seekers.size] for bag in bags)),
        featuriser.with_bags(ads, "ad", *(bag[seekers.size :] for bag in bags)),
    )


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


def _fit_bags(
    sides: Iterable[Iterable[terms.Document]],
    seekers: int,
    most: int,
    is_prior: bool,
    idf: bool = False,
) -> tuple[Vocabulary, csr_array]:
    """The commonest terms of those that occur often enough, and what `Vocabulary.bags` would give.

    The `seekers` come first, both in `sides` and in the bags.
    """
    index: dict[str, int] = defaultdict(count().__next__)
    ids, weights, offsets = array("i"), array("d"), array("i", [0])
    for document in chain.from_iterable(sides):
        ids.extend(map(index.__getitem__, document))
        weights.extend(document.values())
        offsets.append(len(ids))
    rows, unknown = len(offsets) - 1, len(index)  # The last column stays empty.
    every_term = csr_array((weights, ids, offsets), shape=(rows, unknown + 1))
    counts, fewest = (
        np.bincount(every_term.indices, minlength=unknown),
        np.full(unknown, _FEWEST_SEEKERS),
    )
    fewest[every_term.indices[offsets[seekers] :]] = 1 if is_prior else 2
    usable = compress(index, counts >= fewest)
    kept = sorted(sorted(usable, key=lambda term: (-counts[index[term]], term))[:most])
    idfs = [round(math.log((1 + rows) / (1 + counts[index[term]])) + 1, 4) for term in kept]
    if is_prior:  # It weighs by the ads alone, so that a few seekers change nothing.
        in_ads = np.bincount(every_term.indices[offsets[seekers] :], minlength=unknown)
        own = (in_ads[index[term]] for term in kept)
        idfs = [round(math.log((1 + rows - seekers) / (1 + n)) + 1, 4) if n else 0.5 for n in own]
    vocabulary = Vocabulary(terms=kept, idf=idfs if idf and kept else None)
    bags = every_term[:, [index[term] for term in kept] or [unknown]].sorted_indices()
    if vocabulary.idf:
        bags.data *= np.array(vocabulary.idf)[bags.indices]
    bags.data /= np.repeat(np.sqrt(bags.power(2).sum(axis=1)), np.diff(bags.indptr))
    return vocabulary, bags.astype(np.float32)


def usual_skills(ads: Table) -> dict[str, list[str]]:
    """The skills that an occupation's ads often ask for, with both as keys."""
    listing: Counter[str] = Counter()
    asked: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for occupation, skills in zip(ads.texts("occupation"), ads.lists("skills"), strict=True):
        if occupation and skills:
            listing[category_key(occupation)] += 1
            asked[category_key(occupation)].update(category_keys(skills))
    return {
        occupation: sorted(
            skill
            for skill, count in counts.items()
            if count >= max(2, _DEFAULT_SKILL_SHARE * listing[occupation])
        )
        for occupation, counts in sorted(asked.items())
    }


def _grid(sides: tuple[Table, Table], settings: FeatureSettings) -> Grid:
    seekers, ads = ((side.numbers("latitude"), side.numbers("longitude")) for side in sides)
    spacing_km = settings.grid_spacing_km
    while True:
        degrees = spacing_km / KM_PER_DEGREE
        cells = occupied_cells(*seekers, degrees, _FEWEST_SEEKERS), occupied_cells(*ads, degrees)
        points = np.unique(np.vstack(cells), axis=0)
        if len(points) <= settings.max_grid_points:
            return Grid(points=points.round(5).tolist(), spacing_km=spacing_km, tau=settings.tau)
        spacing_km *= 1.25


def _scaler(table: Table, fewest: int = 1) -> Scaler:
    numbers = np.ma.masked_invalid(raw_numbers(table, TOWER_COLUMNS["numbers"]))
    numbers[:, numbers.count(axis=0) < fewest] = np.ma.masked
    deviations = numbers.std(axis=0).filled(0)
    scales = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 1e-6)
    return Scaler(means=numbers.mean(axis=0).filled(0).tolist(), scales=scales.tolist())
