"""Fitting the feature space and the search radius to training data."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from muse_jobs.features import terms
from muse_jobs.features.bags import Categories, Vocabulary
from muse_jobs.features.categories import category_key, category_keys
from muse_jobs.features.dense import SET_BITS, SetVocabularies, contracts_of
from muse_jobs.features.featuriser import Featuriser, Scaler, raw_numbers
from muse_jobs.features.geography import KM_PER_DEGREE, Grid, occupied_cells
from muse_jobs.numeric.arrays import Doubles
from muse_jobs.occupations.coder import OccupationCoder
from muse_jobs.schema.table import Table
from muse_training.settings import FeatureSettings, Settings

_DEFAULT_SKILL_SHARE = 0.3
_RADIUS_QUANTILE = 0.995
_RADIUS_MARGIN = 1.25
_RADIUS_RANGE_KM = (25.0, 500.0)
_FEWEST_DISTANCES = 200
_FEWEST_SEEKERS = 5
"""A model records a term, a place or a mean that comes from seekers alone only if so many do."""


@dataclass(frozen=True)
class SideInformation:
    """What comes from outside the dataset: from a taxonomy, and from a text encoder."""

    read_titles: OccupationCoder = field(default_factory=OccupationCoder)
    groups: Mapping[str, str] = field(default_factory=dict)
    skills: Mapping[str, Sequence[str]] = field(default_factory=dict)


def fit_featuriser(
    seekers: Table,
    ads: Table,
    known_ads: list[str],
    settings: Settings,
    side_information: SideInformation,
) -> Featuriser:
    sides, most = (seekers, ads), settings.features.max_terms
    permanent = settings.data.permanent_contracts
    groups = terms.groups_by_key(side_information.groups)
    default_skills = terms.skills_by_key(usual_skills(ads), side_information.skills)
    meanings = (each for side in sides for each in side.columns.get("meaning", ()))

    def set_of(lists: Iterable[Iterable[Sequence[str]]]) -> Categories:
        return _categories((map(category_keys, side) for side in lists), SET_BITS)

    return Featuriser(
        categorical=_categories(
            (terms.categorical(side, permanent, groups) for side in sides), most
        ),
        words=_vocabulary((terms.words(side) for side in sides), most, idf=True),
        skills=_categories((terms.skills(side, default_skills) for side in sides), most),
        default_skills=default_skills,
        groups=groups,
        text_width=next((len(each) for each in meanings if each is not None), 0),
        grid=_grid(sides, settings.features),
        sets=SetVocabularies(
            contracts=set_of(map(contracts_of, sides)),
            languages=set_of(side.lists("languages") for side in sides),
            licences=set_of(side.lists("licences") for side in sides),
        ),
        scalers={"seeker": _scaler(seekers, _FEWEST_SEEKERS), "ad": _scaler(ads)},
        known_ads=Vocabulary(terms=known_ads),
        permanent_contracts=permanent,
    )


def fit_radius(distances_km: Doubles) -> float | None:
    """A radius that holds nearly every pair, or `None` if the data shows no useful one."""
    distances_km = distances_km[~np.isnan(distances_km)]
    if len(distances_km) < _FEWEST_DISTANCES:
        return None
    radius = float(np.ceil(np.quantile(distances_km, _RADIUS_QUANTILE) * _RADIUS_MARGIN))
    least, most = _RADIUS_RANGE_KM
    return max(radius, least) if radius <= most else None


def _vocabulary(
    sides: Iterable[Iterable[Iterable[str]]], most: int, *, idf: bool = False
) -> Vocabulary:
    """The commonest terms among those that occur twice. The seekers come first in `sides`."""
    of_seekers, of_ads, rows = Counter[str](), Counter[str](), 0
    for counts, side in zip((of_seekers, of_ads), sides, strict=True):
        for document in side:
            counts.update(set(document))
            rows += 1
    counts = of_seekers + of_ads
    usable = (term for term in counts if counts[term] >= (2 if term in of_ads else _FEWEST_SEEKERS))
    kept = sorted(sorted(usable, key=lambda term: (-counts[term], term))[:most])
    weights = [round(math.log((1 + rows) / (1 + counts[term])) + 1, 4) for term in kept]
    return Vocabulary(terms=kept, idf=weights if idf and kept else None)


def _categories(sides: Iterable[Iterable[Iterable[str]]], most: int) -> Categories:
    return Categories(terms=_vocabulary(sides, most).terms)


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
    numbers = np.ma.masked_invalid(raw_numbers(table))
    numbers[:, numbers.count(axis=0) < fewest] = np.ma.masked
    deviations = numbers.std(axis=0).filled(0)
    scales = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 1e-6)
    return Scaler(means=numbers.mean(axis=0).filled(0).tolist(), scales=scales.tolist())
