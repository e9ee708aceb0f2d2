"""The parts of a kept release on which no answer of so small a server depends."""

import shutil
from contextlib import closing

import polars as pl

from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.snapshot import list_shards, open_shards
from muse_jobs.model.folder import Model
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database
from muse_server.catalogue.dumping import dump_dataset
from muse_server.catalogue.records import WriteKey, is_retry
from muse_server.cluster.rollout_store import RolloutStore
from muse_server.cluster.shard_files import sync_once
from muse_training.datasets.trained_pairs import trained_on
from muse_training.settings import Settings
from muse_training.train.update import Start

WRITE_KEY = WriteKey.of("key", b"request")
_EVENT = "seeker_id", "ad_id", "kind", "request_id", "time", "rating", "experiment", "arm"


def contents(kept, scratch, pairs):
    """`pairs` are of a seeker's id and an ad's."""
    copy = shutil.copytree(kept, scratch / "contents")
    model = Model.open(copy / "model")
    pairs = pl.DataFrame(pairs, ["seeker_id", "ad_id"], orient="row")
    return {
        "training width": Settings.model_validate(model.card.settings).first_tier.width,
        "trained on": trained_on(model, pairs).tolist(),
        "can be updated": Start.of(model, None) is not None,
        "measured stage": model.measured_stage and model.measured_stage.card.id,
        **_of_shards(copy, model),
        **_of_catalogue(copy),
    }


def _of_shards(copy, model):
    ((_, shard),) = open_shards(copy / "shards", model, SearchMethod.HNSW)
    with closing(Database.open(str(copy / "seeded.sqlite"))) as database:
        sync_once(database, copy / "shards", list_shards(copy / "shards", model))
        seeded = AdStore(database).current.page("", 3).records
    return {
        "nearest rows": [
            sorted(shard.hnsw.nearest(each, 3).tolist()) for each in model.calibration_queries[:2]
        ],
        "seeded ads": [f"{ad.ad_id}, {ad.title}, {ad.closes}" for ad in seeded],
    }


def _of_catalogue(copy):
    (copy / "dump").mkdir()
    with closing(Database.open(str(copy / "catalogue.sqlite"), create=False)) as database:
        dump_dataset(database, copy / "dump", 0)
        active = RolloutStore(database).read().active
        with database.writing() as connection:
            remembered = is_retry(database, connection, WRITE_KEY)
    events = pl.read_parquet(copy / "dump/events.parquet").select(_EVENT)
    return {
        "active release": active.id,
        "positions": pl.read_parquet(copy / "dump/events.parquet").select("^position$").write_csv(),
        "earlier wages": {
            path.stem: pl.read_parquet(path)["wage"].to_list()
            for path in (copy / "dump").glob("earlier_*")
        },
        "write key remembered": remembered,
        "events": sorted(events.write_csv(include_header=False).splitlines()),
    }
