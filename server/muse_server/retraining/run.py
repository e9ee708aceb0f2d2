"""The order of a retraining. Only its last steps, the rollout and the removals, change anything."""

import shutil
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from muse_jobs import Client
from muse_jobs.cli.processes import child, run_muse, wait_for_success
from muse_jobs.cli.progress import progress_bar
from muse_jobs.cli.retraining import MODEL_FOLDER, Gates, Job, Learning
from muse_jobs.errors import FailedPreconditionError, InvalidInputError, MuseError
from muse_jobs.index.snapshot import read_shard_list
from muse_jobs.model.folder import Model
from muse_jobs.v1.admin_pb2 import ClusterStatus
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database
from muse_server.catalogue.dumping import dump_ads, dump_dataset
from muse_server.catalogue.sync import describe
from muse_server.cluster.releases import Release
from muse_server.cluster.rollout_store import RolloutStore
from muse_server.retraining.folder import SHARDS_FOLDER, ReleasesFolder, default_folder, is_needed
from muse_server.retraining.lock import only_one

_TRAINER = sys.executable, "-P", "-m", "muse_training.cli.candidate"


@dataclass(frozen=True)
class Plan:
    location: str
    releases: Path | None
    keep: int
    learning: Learning
    gates: Gates
    max_ads: int


def run_retraining(plan: Plan, client: Client, log: Callable[[str], None]) -> None:
    """If no model passes, it exits with the code of the process that trains."""
    with (
        closing(Database.open(plan.location, create=False)) as database,
        only_one(database, plan.location) as is_held,
    ):
        store = RolloutStore(database)
        if (serving := store.read().active) is None:
            raise InvalidInputError(f"{database.name}: no release has been served from it yet")
        path = (plan.releases or default_folder(serving)).resolve()
        releases = ReleasesFolder(path, str(AdStore(database).head().catalogue_id))
        with releases.scratch() as scratch:
            # A wrong address or token is found before training, and not after.
            _require_same_cluster(cluster := client.status(), database, serving)
            draft = _build(plan, database, serving, cluster.fixed_date, releases, scratch, log)
            if not is_held():
                raise FailedPreconditionError(f"{database.name}: the lock was lost; run it again")
            if store.read().active != serving:
                raise FailedPreconditionError(
                    "another release was rolled out meanwhile, and stays; run it again"
                )
            folder = releases.add(draft, read_shard_list(draft / SHARDS_FOLDER).release_id)
            try:
                with progress_bar("Rolling out"):
                    cluster = client.roll_out(folder / MODEL_FOLDER, folder / SHARDS_FOLDER)
            except FailedPreconditionError:  # After any other error, it may still be under way.
                with suppress(MuseError):
                    if not is_needed(folder, store.read()):
                        folder.rename(scratch / folder.name)
                raise
            log(f"{folder}: release {cluster.release_id}, of model {cluster.model_id}, is serving")
            for old in releases.surplus(plan.keep, store.read()):
                old.rename(scratch / old.name)  # So that none is ever left half removed.
                log(f"{old}: removed")


def _require_same_cluster(cluster: ClusterStatus, database: Database, serving: Release) -> None:
    if (theirs := cluster.release_id) != serving.id:
        raise FailedPreconditionError(
            f"the gateway serves release {theirs}, and {database.name} says {serving.id}; "
            "check --server and --database, or wait for a rollout to end"
        )
    if not (serving.model.is_dir() and serving.shards.is_dir()):
        raise InvalidInputError(
            f"{serving.model} and {serving.shards} are serving, and are not both here; "
            "run this where the releases have the same paths as on the servers"
        )


def _build(
    plan: Plan,
    database: Database,
    serving: Release,
    fixed_date: str,
    releases: ReleasesFolder,
    scratch: Path,
    log: Callable[[str], None],
) -> Path:
    """A folder with a model that has passed every gate, and its shards."""
    dump, ads, draft = folders = [scratch / name for name in ("dump", "ads", "release")]
    for folder in folders:
        folder.mkdir()
    job = Job(serving.model, dump, draft, releases.quarantine, plan.learning, plan.gates)
    # It loads its libraries during the first dump, and trains during the second.
    with child([*_TRAINER, TypeAdapter(Job).dump_json(job).decode()], stdout=None) as trainer:
        with progress_bar("Dumping"):
            log(f"{database.name}: {describe(dump_dataset(database, dump, serving.open_days))}")
        if trainer.poll() is None:
            job.dump_is_whole.touch()
            dump_ads(database, ads, open_days=0)
        wait_for_success(trainer, "training")
    options: list[object] = [
        "--ads",
        ads,
        "--max-ads",
        plan.max_ads,
        "--out",
        draft / SHARDS_FOLDER,
    ]
    options += ["--at", fixed_date] if fixed_date else []
    if penalties := read_shard_list(serving.shards).penalties:
        options += ["--spread", penalties.spread, "--seekers", dump / "seekers.parquet"]
        options += ["--history", dump]
        # Penalties serve one ranker, and the new model may have another as its default.
        if penalties.ranker != Model.open(serving.model).card.default_ranker:
            options += ["--ranker", penalties.ranker]
    else:
        shutil.rmtree(dump)
    run_muse("shard", draft / MODEL_FOLDER, *options)
    shutil.rmtree(dump, ignore_errors=True)
    return draft
