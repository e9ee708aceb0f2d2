"""`muse retrain`, against a running `muse serve`."""

import shutil
import subprocess
from contextlib import closing
from datetime import datetime, time

import polars as pl
import pytest

from muse_jobs import Client, Event, Seeker
from muse_jobs.cli.processes import child, muse_command, serving
from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.io.tables.events import interests
from muse_jobs.model.folder import Model
from muse_jobs.schema.messages import to_message
from muse_server.catalogue.database import Database
from muse_server.cluster.releases import Release, Rollout
from muse_server.cluster.rollout_store import RolloutStore
from muse_server.retraining.folder import ReleasesFolder, default_folder
from muse_server.retraining.lock import AlreadyRunningError, only_one
from muse_training.datasets.trained_pairs import trained_on
from tests.server.harness import eventually
from tests.support import TODAY, family, muse, survivors, write_shards


def test_two_cannot_hold_a_catalogue_at_once(new_database):
    location = new_database()
    with closing(Database.open(location, create=True)) as one, closing(Database(location)) as two:
        with only_one(one, location) as is_held:
            with pytest.raises(AlreadyRunningError), only_one(two, location):
                pass
            with two.sync_lock():  # Feeds go on meanwhile.
                assert is_held()
        with only_one(two, location) as is_held:
            assert is_held()


def test_only_its_own_old_releases_that_no_server_needs_are_removed(tmp_path):
    def add(folder, name):
        (draft := tmp_path / "draft").mkdir()
        path = folder.add(draft, name)
        return Release(id=name, model_id=name, model=path / "model", shards=path / "shards")

    ours = ReleasesFolder(tmp_path, "ours")
    add(ReleasesFolder(tmp_path, "theirs"), "other")
    old, started, previous, staged, active, passed_over, newest = (add(ours, n) for n in "abcdefg")
    shutil.copytree(old.model.parent, tmp_path / "kept-by-hand")
    (tmp_path / "2020-01-01-000000-mine").mkdir()
    rollout = Rollout(active=active, staged=staged, previous=previous, started_with=started.id)
    assert ours.surplus(1, rollout) == [passed_over.model.parent, old.model.parent]
    assert ours.surplus(2, rollout) == [old.model.parent]
    assert default_folder(newest) == tmp_path


def record(client, pairs):
    noon = datetime.combine(TODAY, time(12))
    for part in pairs.select("seeker_id", "ad_id").iter_slices(1_000):
        client.record_events(
            Event(seeker_id=seeker, ad_id=ad, kind=Event.APPLIED, time=noon)
            for seeker, ad in part.rows()
        )


@pytest.mark.slow
def test_a_day_of_bad_events_does_not_reach_service_and_the_next_good_ones_do(
    model, data, tmp_path
):
    dataset = read_dataset(data)
    pairs = interests(dataset.interactions)
    good = pairs.filter(~trained_on(model, pairs))
    bad = good.with_columns(pl.col("ad_id").shuffle(0)).join(
        pairs, ["seeker_id", "ad_id"], how="anti"
    )
    ads = dataset.ads.filter(
        (pl.col("closes") >= TODAY) | pl.col("ad_id").is_in(good["ad_id"].implode())
    )
    seekers = dataset.seekers.join(good, "seeker_id", how="semi")
    shards, database = write_shards(model, ads, tmp_path / "shards"), tmp_path / "shards.sqlite"
    releases, served = tmp_path / "retrained", (model.folder, shards, "--gateways=1", "--at", TODAY)

    split = serving(*served, "--shard-servers=1")
    with split as (_, address), Client(address, timeout=60) as client:
        command = "retrain", "--database", database, "--server", address, "--min-pairs=200"
        first = client.status().release_id
        for part in seekers.iter_slices(1_000):
            client.upsert_seekers(to_message(Seeker, row) for row in part.rows(named=True))
        record(client, bad)

        with child(muse_command(*command), stdout=subprocess.DEVNULL) as killed:
            eventually(lambda: len(family(killed)) > 1)
            assert muse(*command).returncode == 5
            processes = family(killed)
            killed.kill()
        assert not survivors(processes)
        assert not list(releases.rglob("*.parquet"))

        stopped = muse(*command)
        assert stopped.returncode == 3, stopped.stderr
        assert f"{TODAY}, whose ads fit their seekers" in stopped.stdout
        assert client.status().release_id == first

        record(client, good)
        passed = muse(*command)
        assert passed.returncode == 0, passed.stdout + passed.stderr
        status = client.status()
        answer = client.recommend(seeker_id=good["seeker_id"][0])
        assert (answer.model_id, len(answer.matches)) == (status.model_id, 10)
        assert muse(*command).returncode == 4

    with closing(Database(str(database))) as catalogue:
        new = Model.open(RolloutStore(catalogue).read().active.model)
    assert new.card.id == status.model_id != model.card.id
    assert not trained_on(new, bad.filter(~trained_on(model, bad))).any()
    assert 0.7 < trained_on(new, good).mean() < 0.9  # The rest judged it.
    assert sorted(path.name[:1] for path in releases.iterdir()) == ["2", "q"]
    with serving(*served) as (_, address), Client(address, timeout=60) as client:
        assert client.status().release_id == status.release_id
