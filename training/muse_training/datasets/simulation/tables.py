"""What an employment service would have recorded of a simulated market, gaps included."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from muse_jobs.numeric.arrays import Array, Integers, Mask
from muse_training.datasets.simulation import people
from muse_training.datasets.simulation.behaviour import NO_RATING, examination
from muse_training.datasets.simulation.logging_policy import LIST_LENGTH
from muse_training.datasets.simulation.market import Outcome, Scenario
from muse_training.datasets.simulation.occupations import Occupations
from muse_training.datasets.simulation.towns import Towns, coordinates

_QUALIFICATIONS = ("worker", "worker", "skilled worker", "technician", "executive")
_ROWS_PER_CHUNK = 250_000
# The share of rows in which a column is left empty.
_UNKNOWN = {"wage": 0.15, "hours": 0.05, "education": 0.05, "skills": 0.2, "place": 0.01}
# Mostly men's, then mostly women's. None of them bears on a match.
_PASTIMES = ("football", "fishing", "motorbikes", "dance", "riding", "sewing")
_BREAKS = ("break=military service", "break=parental leave")
_TYPICAL_SHARE = 0.9
_CATCHY_TAG, _CATCHY_TEXT = "featured", ". A great team, and you can start at once!"


def write_market(outcome: Outcome, scenario: Scenario, folder: Path) -> None:
    rng = np.random.default_rng([scenario.seed, 2])
    for name, rows, describe in (
        ("seekers", outcome.seekers, seekers_table),
        ("ads", outcome.ads, ads_table),
    ):
        numbers = np.arange(len(rows))
        chunks = [
            describe(rows[chunk], numbers[chunk], outcome.towns, outcome.jobs, rng)
            for start in range(0, len(rows), _ROWS_PER_CHUNK)
            for chunk in [slice(start, start + _ROWS_PER_CHUNK)]
        ]
        table = pl.concat(chunks)
        if name == "seekers" and scenario.gender_proxies:
            table = _with_proxies(table, rows["woman"], scenario)
        table.write_parquet(folder / f"{name}.parquet")
    still_open = pl.scan_parquet(folder / "ads.parquet").filter(pl.col("closes") >= scenario.today)
    still_open.sink_parquet(folder / "open_ads.parquet")
    _interactions(outcome).write_parquet(folder / "interactions.parquet")
    (folder / "truth.json").write_text(json.dumps(_truth(outcome, scenario), indent=1, default=str))


def impressions_table(impressions: Array) -> pl.DataFrame:
    """Interactions: the ads shown, then the clicks, and so on down the funnel."""
    rated = impressions[impressions["rating"] != NO_RATING]
    reactions = {
        "click": "clicked",
        "dismissal": "dismissed",
        "application": "applied",
        "hire": "hired",
    }
    tables = [
        _events(impressions, pl.lit("shown")).with_columns(position=impressions["position"]),
        *(_events(impressions[impressions[did]], pl.lit(kind)) for kind, did in reactions.items()),
        _events(rated, pl.lit("rating")).with_columns(rating=rated["rating"]),
    ]
    return pl.concat(tables, how="diagonal")


def _interactions(outcome: Outcome) -> pl.DataFrame:
    """In order of date. A seeker applies to an ad once, and may be shown it many times."""
    table = _events(outcome.events, _named(("application", "hire"), outcome.events["hire"]))
    once = ["seeker_id", "ad_id", "kind"]
    if not len(outcome.impressions):
        return table.unique(once, keep="first", maintain_order=True)
    table = pl.concat([impressions_table(outcome.impressions), table], how="diagonal")
    table = table.sort("date", maintain_order=True).with_row_index()
    repeated = table.filter(kind="application").filter(~pl.struct(once).is_first_distinct())
    return table.filter(~pl.col("index").is_in(repeated["index"].implode())).drop("index")


def _events(events: Array, kinds: pl.Series | pl.Expr) -> pl.DataFrame:
    pairs = {"seeker_id": _ids("s", events["seeker"]), "ad_id": _ids("a", events["ad"])}
    return pl.DataFrame(pairs).with_columns(kind=kinds, date=_dates(events["day"]))


def _truth(outcome: Outcome, scenario: Scenario) -> dict[str, object]:
    truth, events = asdict(scenario), outcome.events
    for option in ("impressions", "drift"):
        if not truth[option]:
            del truth[option]
    if scenario.impressions:
        truth["position_bias"] = examination(LIST_LENGTH).round(4).tolist()
    of_women = events[outcome.seekers["woman"][events["seeker"]]]
    return truth | {
        f"realised_gender_gap_in_{kind}": round(float(lost.mean()), 4) if len(lost) else None
        for kind, hire in (("applications", False), ("hires", True))
        for lost in [of_women["wage_lost"][of_women["hire"] == hire]]
    }


def seekers_table(
    rows: Array, numbers: Integers, towns: Towns, jobs: Occupations, rng: np.random.Generator
) -> pl.DataFrame:
    other = _named(jobs.codes, rows["other_job"])
    return _both_sides(rows, jobs, rng).select(
        _ids("s", numbers).alias("seeker_id"),
        pl.all(),
        text=pl.format("Looking for work as {}", pl.col("title").str.to_lowercase()),
        tags=pl.concat_list(pl.lit(_named(("new", "long-term"), rng.random(len(rows)) < 0.3))),
        other_occupations=pl.concat_list(pl.lit(other)),
        contracts=_set(people.CONTRACTS, rows["contracts"]),
        max_distance_km=pl.Series(rows["mobility_km"], dtype=pl.Float64),
        age=pl.Series(rows["age"]),
        gender=_named(("male", "female"), rows["woman"]),
    )


def _with_proxies(seekers: pl.DataFrame, women: Mask, scenario: Scenario) -> pl.DataFrame:
    rng, count = np.random.default_rng([scenario.seed, 3]), len(seekers)
    told = pl.lit(pl.Series(rng.random(count) < scenario.gender_proxies))
    pastime, gap = women ^ (rng.random((2, count)) > _TYPICAL_SHARE)
    pastimes = _named(_PASTIMES, 3 * pastime + rng.integers(3, size=count))
    return seekers.with_columns(
        text=pl.concat_str("text", pl.when(told).then(". Enjoys " + pastimes), ignore_nulls=True),
        tags=pl.concat_list("tags", pl.when(told).then(_named(_BREAKS, gap))).list.drop_nulls(),
    )


def ads_table(
    rows: Array, numbers: Integers, towns: Towns, jobs: Occupations, rng: np.random.Generator
) -> pl.DataFrame:
    shift, catchy = _named(people.SHIFTS, rows["shift"]), pl.when(pl.Series(rows["catchy"]))
    pitch = catchy.then(pl.lit(_CATCHY_TEXT)).otherwise(pl.lit(""))
    tags = pl.concat_list(pl.lit("shift=" + shift), catchy.then(pl.lit(_CATCHY_TAG)))
    return _both_sides(rows, jobs, rng).select(
        _ids("a", numbers).alias("ad_id"),
        pl.all(),
        text=pl.format("{} wanted for {}{}", pl.col("title"), pl.lit(shift), pitch),
        tags=tags.list.drop_nulls(),
        contract=_set(people.CONTRACTS, rows["contracts"]).list.first(),
        region=_named(towns.region_names, towns.regions[rows["town"]]),
        employer=_ids("employer-", rows["employer"]),
        remote=pl.Series(rows["remote"]),
        executive=pl.Series(jobs.education[rows["job"]] >= 6),
        full_time=pl.Series(rows["hours"] >= 35),
        opens=_dates(rows["opens"]),
        closes=_dates(rows["closes"]),
    )


def _both_sides(rows: Array, jobs: Occupations, rng: np.random.Generator) -> pl.DataFrame:
    job = rows["job"]
    latitudes, longitudes = coordinates(rows["place"].astype(np.float64))
    unknown = {name: pl.Series(rng.random(len(rows)) < share) for name, share in _UNKNOWN.items()}
    unknown["latitude"] = unknown["longitude"] = unknown.pop("place")
    frame = pl.DataFrame(
        {
            "title": _named(np.char.capitalize(jobs.titles), job),
            "occupation": _named(jobs.codes, job),
            "skills": _set(jobs.skill_names, rows["skills"], jobs.skills[job]),
            "latitude": latitudes,
            "longitude": longitudes,
            "wage": np.exp(rows["log_wage"].astype(np.float64)).round(2),
            "hours": rows["hours"],
            "education": rows["education"],
            "qualification": _named(_QUALIFICATIONS, (jobs.education[job] + 1) // 2),
            "experience_months": rows["experience"],
            "languages": _set(people.LANGUAGES, rows["languages"]),
            "licences": _set(people.LICENCES, rows["licences"]),
        }
    )
    return frame.with_columns(
        pl.when(~missing).then(pl.col(name)).alias(name) for name, missing in unknown.items()
    )


def _ids(prefix: str, numbers: Integers) -> pl.Series:
    return prefix + pl.Series(numbers).cast(pl.String)


def _dates(days: Integers) -> pl.Series:
    return pl.Series(days, dtype=pl.Int32).cast(pl.Date)


def _named(names: Sequence[str] | Array, numbers: Array) -> pl.Series:
    return pl.Series(list(map(str, names))).gather(numbers.astype(np.int64))


def _set(names: Sequence[str] | Array, bits: Array, slots: Integers | None = None) -> pl.Series:
    """Lists from bits, where bit `n` of a row stands for `names[slots[row, n]]`."""
    if slots is None:
        slots = np.broadcast_to(np.arange(len(names)), (len(bits), len(names)))
    held = (bits[:, None] >> np.arange(slots.shape[1], dtype=bits.dtype)) & 1 == 1
    offsets = np.append(0, held.sum(axis=1).cumsum())
    return pl.Series(pa.LargeListArray.from_arrays(offsets, _named(names, slots[held]).to_arrow()))
