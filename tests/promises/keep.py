"""`python -m tests.promises.keep N` keeps a tiny release in today's formats, with its answers.

Everything in it is simulated.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import chdir, closing
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import polars as pl
from google.protobuf.json_format import MessageToDict

from muse_jobs import Ad, Event, Seeker, StoredSeeker
from muse_jobs.ab_tests.assignment import Assignment
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.snapshot import list_shards
from muse_jobs.io.files import new_folder
from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.model.folder import Model
from muse_jobs.ranking.rankers import RANKERS
from muse_jobs.schema.columns import day_number
from muse_jobs.schema.messages import to_message
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database
from muse_server.catalogue.seekers import SeekerStore
from muse_server.cluster.releases import Release
from muse_server.cluster.rollout_store import RolloutStore
from muse_server.cluster.shard_files import sync_once
from muse_training import api
from muse_training.batch.exposure.demand import add_penalties
from muse_training.batch.seekers import Seekers
from muse_training.batch.workers import Pool, Request
from muse_training.datasets.search.geonames import geonames
from tests.promises.asking import FORMATS, served
from tests.promises.contents import WRITE_KEY, contents
from tests.promises.tiny_encoder import write_tiny_encoder
from tests.server.postgres import Postgres, programs
from tests.support import TODAY, quick_settings, simulate, succeed, write_shards
from tests.titles.trades import trades

_ADS, _SEEKERS, _TRADES = 40, 4, 6
_SEED = 1
_CLEAR_GAP = 2e-5
_SETTINGS = {
    "first_tier": {"width": 16, "hidden": 8},
    "reranker": {"embedding": 4, "hidden": 8},
    "features": {"max_terms": 60, "max_grid_points": 16},
}


def keep(folder):
    with new_folder(folder) as draft, tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["MUSE_CACHE"] = str(scratch / "cache")
        data = simulate(scratch / "data", seekers=1_500, ads=100, regions=1, weeks=12)
        dataset, ads = read_dataset(data), pl.read_parquet(data / "open_ads.parquet")
        ads = ads.drop_nulls("latitude").with_columns(remote=False)
        with chdir(scratch):  # The model records its encoder's path.
            model = _train(data, scratch, draft / "model")
        listing = _shard(model, ads[:_ADS], dataset.seekers, draft / "shards")
        seekers = dataset.seekers.drop_nulls("latitude")[:_SEEKERS]
        position = _fill_catalogue(draft, listing, ads, seekers)
        _dump_from_postgresql(draft)
        pairs = [*dataset.interactions["seeker_id", "ad_id"][:3].rows(), ("nobody", "nothing")]
        with served(draft, scratch, TODAY, position) as ask:
            calls = [_call(ask, *question) for question in _questions(ads, seekers)]
        kept = {"day": str(TODAY), "position": position, "pairs": pairs}
        kept |= {"contents": contents(draft, scratch, pairs), "calls": calls}
        (draft / "answers.json").write_text(json.dumps(kept, indent=1) + "\n")


def _call(ask, method, request):
    if "page_size" in request:
        scores = [each["score"] for each in ask(method, request | {"page_size": 100})["matches"]]
        gaps = [one - other for one, other in pairwise(scores) if one != other]
        assert min(gaps) > _CLEAR_GAP, f"rounding could reorder {request}; change _SEED"
    return {"method": method, "request": request, "answer": ask(method, request)}


def _train(data, scratch, folder):
    jobs = trades().select("group", "skills", "en", "fr", occupation="code")[:_TRADES]
    jobs = jobs.with_columns(pl.col("skills").list.concat(pl.lit("prune hedges")))
    labels = jobs.unpivot(["en", "fr"], index=["occupation", "group", "skills"])
    labels.rename({"variable": "language", "value": "label"}).write_parquet(scratch / "t.parquet")
    (scratch / "fixes.csv").write_text(f"title,occupation\nmain verte,{jobs['occupation'][3]}\n")
    titles = {"encoder": str(write_tiny_encoder(Path("encoder"), labels["value"]))}
    settings = quick_settings(seed=_SEED, titles=titles, **_SETTINGS)
    centre = pl.read_parquet(data / "ads.parquet").select(
        pl.median("latitude", "longitude"), town=pl.lit("Grandville")
    )
    # At full size, a matcher's towns and its table of grams take a megabyte each. An encoder in 8
    # bits rounds differently on another processor.
    with (
        patch("muse_training.occupations.vocabulary._places", lambda: {"grandville": 60_000}),
        patch("muse_training.occupations.synonyms._WIDTH", 8),
        patch("muse_training.occupations.encoder_export.quantise", lambda graph: None),
        patch("muse_training.train.search_data.geonames", lambda: geonames().head(1)),
    ):
        files = {"taxonomy": scratch / "t.parquet", "corrections": scratch / "fixes.csv"}
        api.train(data, folder, settings=settings.model_dump(), places=centre, **files)
    return Model.open(folder)


def _shard(model, ads, seekers, folder):
    write_shards(model, ads, folder, SearchMethod.HNSW)
    request = Request(model.folder, model.card.default_ranker, 1, day_number(TODAY))
    pool = Pool.of_shards(request, folder, map)
    add_penalties(folder, pool, Seekers.of_frame(seekers), ads, 0.5)
    return list_shards(folder, model)


def _fill_catalogue(folder, listing, ads, seekers):
    """The log leads on from the shards, by a new ad and a deleted one."""
    with closing(Database.open(str(folder / "catalogue.sqlite"))) as database:
        sync_once(database, folder / "shards", listing)
        store, people = AdStore(database), SeekerStore(database)
        store.upsert([to_message(Ad, ads.row(_ADS, named=True))], WRITE_KEY)
        store.delete([ads["ad_id"][0]])
        first = seekers.row(0, named=True)
        people.upsert(
            [
                StoredSeeker(seeker=to_message(Seeker, row), gender=row["gender"])
                for row in seekers.iter_rows(named=True)
            ]
        )
        people.record(_events(seekers["seeker_id"][0], ads["ad_id"]))
        people.upsert([StoredSeeker(seeker=to_message(Seeker, first | {"wage": 15.0}))])
        store.upsert([to_message(Ad, ads.row(1, named=True) | {"wage": 15.0})])
        paths = {"model": Path("model"), "shards": Path("shards")}
        release = Release(id=listing.release_id, model_id=listing.model_id, **paths)
        RolloutStore(database).change(lambda rollout: rollout.activating(release))
        return store.head().position


def _dump_from_postgresql(folder):
    """As plain SQL, which any later PostgreSQL reads."""
    with Postgres() as server:
        url = server.new_database()
        succeed("catalogue", "copy", "--database", folder / "catalogue.sqlite", "--to", url)
        command = programs() / "pg_dump", "--no-owner", "--no-privileges", "--inserts", url
        lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
    statements = (line for line in lines if line.strip() and not line.startswith(("--", "\\")))
    (folder / "catalogue.sql").write_text("".join(statements))


def _events(seeker_id, ad_ids):
    request_id = Assignment("trial", "new").stamp("0" * 32)
    shared = {"seeker_id": seeker_id, "request_id": request_id, "time": datetime(2026, 2, 20)}
    shared["position"] = 3
    return [
        Event(kind=kind, ad_id=ad_id, rating=7 if name.startswith("RATED") else None, **shared)
        for (name, kind), ad_id in zip(Event.Kind.items()[1:], ad_ids, strict=False)
    ]


def _questions(ads, seekers):
    recommend, top = "RecommendationService/Recommend", {"page_size": 5}
    seeker = to_message(Seeker, seekers.drop("seeker_id").row(1, named=True))
    stranger = MessageToDict(seeker, preserving_proto_field_name=True)
    for ranker in RANKERS:
        yield recommend, top | {"seeker_id": seekers["seeker_id"][0], "ranker": ranker}
    yield recommend, top | {"seeker": stranger, "include_reasons": True}
    yield recommend, top | {"seeker": {"title": "jardinière à Grandville"}}
    yield recommend, top | {"query": f"{ads['title'][1]}s Grandville 200 km"}
    yield recommend, top | {"seeker": {"place": "Grandville"}, "order": "DISTANCE"}
    yield recommend, top | {"seeker": {}, "filter": {"contracts": ["permanent"], "min_wage": 13}}
    everything_else = ads["ad_id"][1:_ADS].to_list()
    yield recommend, {"seeker": {}, "filter": {"excluded_ad_ids": everything_else}}
    yield "RecommendationService/RecommendSimilar", top | {"ad_id": ads["ad_id"][9]}
    for title in ("Senior gardener (m/f)", "main verte", "zzz"):
        yield "TitleService/MatchTitle", {"title": title}
    yield "TitleService/MatchSkills", {"text": "You prune hedges. Lunch is free."}
    yield "CatalogueService/BatchGetAds", {"ad_ids": ads["ad_id"].gather([0, 1, _ADS]).to_list()}
    yield "CatalogueService/ListSeekers", {}


if __name__ == "__main__":
    keep(FORMATS / str(int(sys.argv[1])))
