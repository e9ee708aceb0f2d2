"""Dense features: the fixed-width record of a seeker or an ad, which pair features compare."""

import zlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from muse_jobs.features.bags import Categories
from muse_jobs.features.categories import category_key
from muse_jobs.features.geography import positions
from muse_jobs.features.terms import occupation_path
from muse_jobs.numeric.arrays import Array, Floats
from muse_jobs.schema.stored_names import stored_name
from muse_jobs.schema.table import Table

SET_BITS = 64
OTHER_OCCUPATIONS = 4
LEAST_FULL_TIME_HOURS = 30
"""As the OECD counts it."""
OCCUPATION_PATH = stored_name("occupation_path")
"""Snapshots store the names of the fields."""
_COPIED = ("wage", "hours", "education", "experience_months", "max_distance_km", "remote", "opens")

# Unknown is NaN in a float and 0 in an integer.
DENSE = np.dtype(
    [
        ("position", "<f8", 3),
        ("contracts", "<u8"),  # Sets, one bit for each of the commonest values.
        ("languages", "<u8"),
        ("licences", "<u8"),
        (OCCUPATION_PATH, "<u4", 3),  # Checksums of the sector, domain and job.
        ("other_occupations", "<u4", OTHER_OCCUPATIONS),
        *((name, "<f4") for name in _COPIED),
        ("last_active", "<f4"),  # The day of a seeker's latest event.
        ("full_time", "<f4"),
    ]
)


class SetVocabularies(BaseModel, frozen=True):
    """The values that have a bit, at most `SET_BITS` of each kind."""

    contracts: Categories = Categories()
    languages: Categories = Categories()
    licences: Categories = Categories()


def dense_features(table: Table, sets: SetVocabularies, groups: Mapping[str, str]) -> Array:
    dense = np.zeros(table.size, DENSE)
    dense["position"] = positions(table.numbers("latitude"), table.numbers("longitude"))
    dense["last_active"] = np.nan
    for name in _COPIED:
        dense[name] = table.numbers(name)
    dense["full_time"] = full_time_of(table.numbers("full_time"), table.numbers("hours"))
    dense["contracts"] = _bits(contracts_of(table), sets.contracts)
    dense["languages"] = _bits(table.lists("languages"), sets.languages)
    dense["licences"] = _bits(table.lists("licences"), sets.licences)
    codes = table.texts("occupation")
    paths = {code: _checksums(occupation_path(code, groups)) for code in set(codes) if code}
    if paths:
        dense[OCCUPATION_PATH] = [paths[code] if code else (0, 0, 0) for code in codes]
    for row, others in enumerate(table.lists("other_occupations")):
        if first := others[:OTHER_OCCUPATIONS]:
            dense["other_occupations"][row, : len(first)] = _checksums(first)
    return dense


def with_current_fields(stored: Array) -> Array:
    """Records from another release's snapshot. A field that they lack is unknown."""
    if stored.dtype == DENSE:
        return stored
    dense = np.zeros(len(stored), DENSE)
    for name in DENSE.names or ():
        if name in (stored.dtype.names or ()):
            dense[name] = stored[name]
        elif DENSE[name].base.kind == "f":
            dense[name] = np.nan
    return dense


def full_time_of(stated: Array, hours: Array) -> Floats:
    """1 or 0 as stated, or else as the hours show. NaN if both are unknown."""
    shown = np.where(np.isnan(hours), np.nan, hours >= LEAST_FULL_TIME_HOURS)
    return np.where(np.isnan(stated), shown, stated).astype(np.float32)


def contracts_of(table: Table) -> list[Sequence[str]]:
    return table.lists("contract" if "contract" in table.columns else "contracts")


def _bits(rows: Iterable[Sequence[str]], vocabulary: Categories) -> Array:
    ids = vocabulary.ids
    masks = [
        sum({1 << bit for item in items for bit in ids.get(category_key(item), ())}) if items else 0
        for items in rows
    ]
    return np.array(masks, np.uint64)


def _checksums(codes: Iterable[str]) -> list[int]:
    return [zlib.crc32(category_key(code).encode()) for code in codes]
