"""Giving coordinates to a file's seekers or ads that name a place."""

from collections.abc import Callable

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.places.gazetteer import Gazetteer, named_places
from muse_jobs.schema.table import Table

OpenGazetteer = Callable[[], Gazetteer]
"""It is called only if a row needs it, and raises if the model has none."""
_MOST_NAMED = 10


def placing_columns(frame: pl.DataFrame) -> Table:
    names = "^(seeker_id|ad_id|place|latitude|longitude|region)$"
    return Table.from_frame(frame.select(pl.col(names)))


def located(frame: pl.DataFrame, open_gazetteer: OpenGazetteer) -> pl.DataFrame:
    """Refuses a frame with a place that is unknown."""
    if "place" not in frame.columns or not any(named_places(table := placing_columns(frame))):
        return frame
    gazetteer, key = open_gazetteer(), "ad_id" if "ad_id" in frame.columns else "seeker_id"
    table = gazetteer.locate(table)
    if unknown := list(named_places(table)):
        row, text, region = unknown[0]
        others = list(dict.fromkeys(each for _, each, _ in unknown if each != text))
        try:
            gazetteer.require(text, region, f"{key} {frame[key][row]!r}: the place")
        except InvalidInputError as error:
            listed = ", ".join(map(repr, others[:_MOST_NAMED]))
            more = f"; nor are {len(others):,} more, such as {listed}" if others else ""
            raise InvalidInputError(f"{error}{more}") from None
    return frame.with_columns(
        pl.Series(name, table.columns[name], pl.Float64) for name in ("latitude", "longitude")
    )


def located_dataset(dataset: Dataset, open_gazetteer: OpenGazetteer) -> Dataset:
    tables = {name: table for name, table in vars(dataset).items() if table is not None}
    return Dataset(**{name: located(table, open_gazetteer) for name, table in tables.items()})
