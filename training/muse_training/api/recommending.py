"""Recommending ads to seekers."""

from datetime import date
from pathlib import Path
from typing import Literal

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.index.methods import SearchMethod
from muse_jobs.schema.columns import day_number
from muse_training.api.arguments import (
    DatasetLike,
    SettingsLike,
    Table,
    as_dataset,
    as_table,
    require_choice,
    require_count,
    table_settings,
)
from muse_training.api.models import ModelLike, as_model


def recommend(
    model: ModelLike,
    seekers: Table,
    ads: Table,
    *,
    top: int = 10,
    at: date | str | None = None,
    history: DatasetLike | None = None,
    ranker: str | None = None,
    spread: float = 0.0,
    keep_copies: bool = False,
    search: Literal["auto", "exact", "hnsw"] = "auto",
    device: Literal["cpu", "cuda"] = "cpu",
    address: str | None = None,
    scratch: str | Path | None = None,
    settings: SettingsLike = None,
) -> pl.DataFrame:
    """Each seeker's best ads, in the seekers' order, as `seeker_id`, `ad_id`, `rank` and `score`.

    A seeker may have a typed `query`. Only ads that are open on the day `at` are offered.
    It defaults to today, and "any" ignores dates. The ads' index lies in a temporary folder, or in
    `scratch` if Ray's nodes must share it.
    """
    from muse_jobs.ranking.rankers import ranker_name
    from muse_training.batch.recommend import open_job, workers_for
    from muse_training.batch.workers import Request

    require_count("top", top, 1_000)
    require_choice("search", search, list(SearchMethod))
    require_choice("device", device, ("cpu", "cuda"))
    if not 0 <= spread < 1:
        raise InvalidInputError(f"spread must be at least 0 and below 1, not {spread}")
    opened, day = as_model(model), _day_number(at)
    name = ranker_name(opened, name=ranker)
    request = Request(opened.folder, name, top, day, SearchMethod(search))
    workers = workers_for(request, device == "cuda", address, Path(scratch) if scratch else None)
    tables = as_table("seekers", seekers), as_table("ads", ads)
    past = None if history is None else as_dataset("history", history)
    with table_settings(settings), open_job(opened, workers, day, *tables, past) as job:
        return pl.concat(job.recommend(spread, keep_copies))


def _day_number(at: date | str | None) -> int | None:
    if at == "any":
        return None
    if at is None or isinstance(at, date):
        return day_number(at or date.today())
    try:
        return day_number(date.fromisoformat(at))
    except (TypeError, ValueError):
        raise InvalidInputError(f'at must be a date, "YYYY-MM-DD" or "any", not {at!r}') from None
