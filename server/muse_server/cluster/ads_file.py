"""Reading a file of ads for the catalogue, with no column lost on the way."""

from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import polars as pl
import sqlalchemy as sa

from muse_jobs.io.tables.problems import Problem, fail
from muse_jobs.io.tables.reading import NO_ROWS, read_reporting
from muse_jobs.io.tables.remembered import Expectation, expecting
from muse_jobs.io.tables.settings import TrainingFile
from muse_jobs.model.reading import reading_for
from muse_jobs.places.frames import located
from muse_jobs.schema.columns import ADS
from muse_jobs.v1.records_pb2 import Ad
from muse_server.catalogue.database import Database
from muse_server.catalogue.schema import FROM_API, ads
from muse_server.cluster.rollout_store import RolloutStore

_SAMPLED_ADS = 1_000


def read_ads(database: Database, path: Path, source: str) -> pl.DataFrame:
    """By the active model's table settings, if this machine has its folder. It may be empty."""
    model = None
    with ExitStack() as expectations:
        if database.revision():
            active = RolloutStore(database).read().active
            if model := active and active.model_at_hand():
                expectations.enter_context(reading_for(model))
            expectations.enter_context(_expecting_stored_columns(database, source))
        ads = read_reporting(path, ADS, _fail_unless_empty).frame
    if model:
        located(ads, model.gazetteer)  # Only to check. An ad is stored as it was written.
    return ads if len(ads) else pl.DataFrame(schema={"ad_id": pl.String})


def _fail_unless_empty(problem: Problem) -> None:
    if problem.rule != NO_ROWS:
        fail(problem)


def _expecting_stored_columns(database: Database, source: str) -> AbstractContextManager[None]:
    """The columns that the source's ads have matter, whether or not a model reads them."""
    sample = sa.select(ads.c.message).where(ads.c.source == source, ~FROM_API).limit(_SAMPLED_ADS)
    with database.reading() as connection:
        stored = map(Ad.FromString, connection.scalars(sample))
        filled = {field.name for ad in stored for field, _ in ad.ListFields()}
    relied_on = [each.name for each in ADS.columns if each.name in filled and not each.required]
    return expecting([Expectation(ADS, TrainingFile(relied_on=relied_on))])
