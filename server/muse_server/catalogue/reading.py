"""Reading a file of ads for the catalogue, with no column lost on the way."""

from contextlib import AbstractContextManager
from pathlib import Path

import polars as pl
import sqlalchemy as sa

from muse_jobs.model.folder import Model
from muse_jobs.model.reading import reading_for
from muse_jobs.tables.columns import ADS
from muse_jobs.tables.reading import read_table
from muse_jobs.tables.remembered import Expectation, expecting
from muse_jobs.tables.settings import TrainingFile
from muse_jobs.v1.records_pb2 import Ad
from muse_server.catalogue.database import Database
from muse_server.catalogue.releases import RolloutStore
from muse_server.catalogue.schema import FROM_API, ads

_SAMPLED_ADS = 1_000


def read_ads(database: Database, path: Path, source: str) -> pl.DataFrame:
    """By the active model's table settings, if this machine has its folder."""
    active = RolloutStore(database).read().active
    if active and active.model.is_dir():
        model = Model.open(active.model)
        if model.card.id == active.model_id:
            with reading_for(model):
                return read_table(path, ADS)
    with _expecting_stored_columns(database, source):
        return read_table(path, ADS)


def _expecting_stored_columns(database: Database, source: str) -> AbstractContextManager[None]:
    """With no model at hand, the columns that the source's ads have are taken to matter."""
    sample = sa.select(ads.c.message).where(ads.c.source == source, ~FROM_API).limit(_SAMPLED_ADS)
    with database.reading() as connection:
        stored = map(Ad.FromString, connection.scalars(sample))
        filled = {field.name for ad in stored for field, _ in ad.ListFields()}
    relied_on = [each.name for each in ADS.columns if each.name in filled and not each.required]
    return expecting([Expectation(ADS, TrainingFile(relied_on=relied_on))])
