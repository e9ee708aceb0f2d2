"""What the featuriser must know of a whole side before any row of it can be featurised."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from muse_jobs.features.categories import category_key, category_keys
from muse_jobs.features.columns import TOWER_COLUMNS
from muse_jobs.features.dense import SetVocabularies, contracts_of
from muse_jobs.features.featuriser import TEXT_EMBEDDING, Scaler, Side, raw_numbers
from muse_jobs.features.geography import KM_PER_DEGREE, Grid, occupied_cells
from muse_jobs.numeric.arrays import Doubles
from muse_jobs.schema.table import Table
from muse_training.datasets.chunks import Chunk
from muse_training.datasets.vocabularies import FEWEST_SEEKERS, OwnBags
from muse_training.settings import FeatureSettings

SETS = tuple(SetVocabularies.model_fields)
_DEFAULT_SKILL_SHARE = 0.3


class AskedSkills(NamedTuple):
    """By the key of an occupation: its ads that list skills, and those that list each."""

    listing: Counter[str]
    asked: dict[str, Counter[str]]


class Survey(NamedTuple):
    """Of one chunk."""

    numbers: Doubles
    places: Doubles
    """[2, rows]: latitudes and longitudes."""
    sets: dict[str, OwnBags]
    skills: AskedSkills
    text_width: int


def survey(task: tuple[Side, Chunk]) -> Survey:
    side, chunk = task
    asked = ("occupation", "skills") if side == "ad" else ()
    table = chunk.table(*TOWER_COLUMNS["numbers"], "latitude", "longitude", "contract", *SETS)
    lists = {name: table.lists(name) for name in SETS} | {"contracts": contracts_of(table)}
    embeddings = table.columns.get(TEXT_EMBEDDING, ())
    return Survey(
        numbers=raw_numbers(table, TOWER_COLUMNS["numbers"]),
        places=np.stack([table.numbers("latitude"), table.numbers("longitude")]),
        sets={
            name: OwnBags.of(dict.fromkeys(map(category_key, row), 1.0) for row in rows)
            for name, rows in lists.items()
        },
        skills=asked_skills(chunk.table(*asked) if asked else Table(0, {})),
        text_width=next((len(each) for each in embeddings if each is not None), 0),
    )


def asked_skills(ads: Table) -> AskedSkills:
    listing, asked = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for occupation, skills in zip(ads.texts("occupation"), ads.lists("skills"), strict=True):
        if occupation and skills:
            listing[category_key(occupation)] += 1
            asked[category_key(occupation)].update(category_keys(skills))
    return AskedSkills(listing, dict(asked))


def usual_skills(chunks: Iterable[AskedSkills]) -> dict[str, list[str]]:
    """The skills that an occupation's ads often ask for, with both as keys."""
    listing, asked = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for chunk in chunks:
        listing.update(chunk.listing)
        for occupation, counts in chunk.asked.items():
            asked[occupation].update(counts)
    return {
        occupation: sorted(
            skill
            for skill, count in counts.items()
            if count >= max(2, _DEFAULT_SKILL_SHARE * listing[occupation])
        )
        for occupation, counts in sorted(asked.items())
    }


def fit_grid(seekers: Sequence[Survey], ads: Sequence[Survey], settings: FeatureSettings) -> Grid:
    own, theirs = (np.hstack([each.places for each in side]) for side in (seekers, ads))
    spacing_km = settings.grid_spacing_km
    while True:
        degrees = spacing_km / KM_PER_DEGREE
        cells = (
            occupied_cells(own[0], own[1], degrees, FEWEST_SEEKERS),
            occupied_cells(theirs[0], theirs[1], degrees),
        )
        points = np.unique(np.vstack(cells), axis=0)
        if len(points) <= settings.max_grid_points:
            return Grid(points=points.round(5).tolist(), spacing_km=spacing_km, tau=settings.tau)
        spacing_km *= 1.25


def fit_scaler(side: Sequence[Survey], fewest: int = 1) -> Scaler:
    means, scales = [], []
    for column in range(len(TOWER_COLUMNS["numbers"])):
        values = np.concatenate([each.numbers[:, column] for each in side])
        known = values[np.isfinite(values)]
        mean, deviation = (known.mean(), known.std()) if len(known) >= fewest else (0, 0)
        means.append(float(mean))
        scales.append(float(1 / deviation) if deviation > 1e-6 else 0.0)
    return Scaler(means=means, scales=scales)
