"""Which facets and pair features a dataset's columns can feed.

Fitting the features would tell too, but takes minutes; a test checks that the two agree.
"""

from collections.abc import Mapping

import polars as pl

from muse_jobs.features.columns import DATED_HISTORY, HISTORY, Needs, both
from muse_jobs.io.tables.dataset import Dataset, is_filled
from muse_jobs.schema.table import Table
from muse_training.datasets.categories import as_keys
from muse_training.datasets.survey import asked_skills, usual_skills
from muse_training.datasets.validation.results import Support

FACETS = {"skills": both("skills"), "geography": both("latitude"), "general": Needs()}
FilledRows = Mapping[str, pl.Series]
"""For each column of one side, the rows that have a value."""


def filled_rows(dataset: Dataset) -> tuple[FilledRows, FilledRows]:
    """Of the seekers, and of the ads."""
    frames = dataset.seekers, dataset.ads
    seekers, ads = sides = [{each.name: is_filled(each) for each in side} for side in frames]
    if {"skills", "occupation"} <= ads.keys():  # An occupation brings its ads' usual skills.
        usual = usual_skills([asked_skills(Table.from_frame(dataset.ads["occupation", "skills"]))])
        described = [occupation for occupation, skills in usual.items() if skills]
        for known, frame in zip(sides, frames, strict=True):
            if "occupation" in known:
                inherits = as_keys(frame["occupation"]).is_in(described).fill_null(False)
                known["skills"] = known.get("skills", inherits) | inherits
    for known in sides:
        if "place" in known:
            known["latitude"] = known["place"] | known.get("latitude", False)
    if "max_distance_km" in seekers:
        seekers["max_distance_km"] &= seekers.get("latitude", False)
    return seekers | _histories(dataset), ads


def supports(
    features: Mapping[str, Needs], seeker_rows: FilledRows, ad_rows: FilledRows
) -> dict[str, Support]:
    def support(needs: Needs) -> Support:
        seekers, ads = _with_any(seeker_rows, needs.seekers), _with_any(ad_rows, needs.ads)
        words = str(needs).replace("latitude", "coordinates")
        return Support(supported=seekers > 0 and ads > 0, seekers=seekers, ads=ads, needs=words)

    return {name: support(needs) for name, needs in features.items()}


def share(holds: pl.Series) -> float:
    return int(holds.sum()) / max(len(holds), 1)


def _with_any(known: FilledRows, names: tuple[str, ...]) -> float:
    present = {name: known[name] for name in names if name in known}
    if not present:
        return 0.0 if names else 1.0
    return share(pl.DataFrame(present).select(pl.any_horizontal(pl.all())).to_series())


def _histories(dataset: Dataset) -> dict[str, pl.Series]:
    """A seeker with a second ad has a past to learn from."""
    events = dataset.interactions
    if "seeker_id" not in dataset.seekers.columns or {"seeker_id", "ad_id"} - {*events.columns}:
        return {}
    ids = events.select("seeker_id", "ad_id").unique()["seeker_id"]
    has_past = dataset.seekers["seeker_id"].is_in(ids.filter(ids.is_duplicated()).implode())
    is_dated = "date" in events.columns and events["date"].count() > 0
    return {HISTORY: has_past, DATED_HISTORY: has_past & is_dated}
