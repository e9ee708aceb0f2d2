"""The catalogue's files: which is used, who can read it, and what a stop or a failure leaves."""

import resource
import shutil
import stat
from contextlib import closing

import pytest

from muse_jobs import Ad, Client, Seeker
from muse_jobs.cli.processes import serving
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_server.catalogue import copying
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database
from muse_server.catalogue.seekers import SeekerStore
from tests.server.harness import Cluster
from tests.support import TODAY, muse, refusal, succeed, write_shards


def seekers_in_a_plain_copy(path):
    copy = shutil.copyfile(path, path.with_suffix(".copied"))
    with closing(Database.open(str(copy), create=False)) as database:
        return list(SeekerStore(database).current.get(["written"]))


def modes(*paths):
    return {stat.S_IMODE(path.stat().st_mode) for path in paths}


@pytest.fixture
def catalogue(tmp_path):
    with closing(Database.open(str(tmp_path / "muse.sqlite"))) as database:
        AdStore(database).upsert([Ad(ad_id=f"{n}", text="words " * 500) for n in range(1_000)])
    return tmp_path / "muse.sqlite"


@pytest.mark.slow
def test_serve_keeps_one_private_catalogue_and_leaves_it_whole(
    model, next_model, few_shards, few_ads, tmp_path
):
    first = shutil.copytree(few_shards, tmp_path / "shards")
    with serving(model.folder, first, "--at", TODAY) as (_, address), Client(address) as client:
        client.upsert_seekers([Seeker(seeker_id="written")])
        assert modes(*(files := list(tmp_path.glob("shards.sqlite*")))) == {0o600}
        assert len(files) == 3
    catalogue = tmp_path / "shards.sqlite"
    assert seekers_in_a_plain_copy(catalogue) == ["written"]

    second = write_shards(next_model, few_ads[10:], tmp_path / "shards-2", SearchMethod.EXACT)
    line = refusal("serve", next_model.folder, second, "--port=0")
    assert f"{catalogue} may hold your seekers" in line and "--database" in line
    assert not list(tmp_path.glob("shards-2.*"))
    with (
        serving(next_model.folder, second, "--database", catalogue) as (_, address),
        Client(address, timeout=60) as client,
    ):
        assert client.get_seeker("written")
        assert len(client.list_ads(page_size=1_000).ads) == len(few_ads) - 10
        client.roll_back()
    with (
        serving(next_model.folder, second, "--database", catalogue, "--activate") as (_, address),
        Client(address) as client,
    ):
        assert client.status().model_id == next_model.card.id


def test_shards_of_a_catalogue_never_start_another(model, few_ads, tmp_path):
    origin = LogOffset(catalogue_id="elsewhere", epoch="")
    shards = write_shards(model, few_ads[:5], tmp_path / "shards", SearchMethod.EXACT, origin)
    for options in ((), ("--database", tmp_path / "mistyped.sqlite")):
        assert "give that one as --database" in refusal("serve", model.folder, shards, *options)
    assert list(tmp_path.iterdir()) == [shards]


def test_roles_that_stop_leave_every_write_in_the_file(model, few_shards, tmp_path):
    with Cluster(model, few_shards, tmp_path / "muse.sqlite") as cluster:
        client = cluster.client(cluster.gateway([cluster.shard_server()]))
        client.upsert_seekers([Seeker(seeker_id="written")])
    assert seekers_in_a_plain_copy(tmp_path / "muse.sqlite") == ["written"]


def test_backups_and_dumps_are_their_owners_only(catalogue, tmp_path):
    succeed("catalogue", "copy", "--database", catalogue, "--to", tmp_path / "backup", umask=0)
    succeed("catalogue", "dump", "--database", catalogue, "--out", tmp_path / "dump", umask=0)
    assert modes(tmp_path / "backup", *(tmp_path / "dump").iterdir()) == {0o600}
    assert modes(tmp_path / "dump") == {0o700}


def test_a_copy_that_runs_out_of_disk_leaves_nothing(catalogue, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    options = "--database", catalogue, "--to", tmp_path / "backup.sqlite"
    result = muse("catalogue", "copy", *options, preexec_fn=small_disk)
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: {tmp_path / 'backup.sqlite'}: ")
    assert list(tmp_path.iterdir()) == [catalogue]


def test_a_copy_that_fails_leaves_postgresql_with_no_catalogue(catalogue, postgres):
    with closing(Database(str(catalogue))) as source:
        with source.writing() as connection:
            connection.exec_driver_sql("UPDATE ads SET position = 'no number' WHERE ad_id = '999'")
        with closing(Database(postgres.new_database())) as target:
            with pytest.raises(Exception, match="bigint"):
                copying.copy(source, target)
            assert target.revision() is None


def test_a_restore_ignores_the_log_of_the_file_that_it_replaces(catalogue, tmp_path):
    with closing(Database.open(str(tmp_path / "lost.sqlite"))) as lost:
        AdStore(lost).upsert([Ad(ad_id="lost")])
        shutil.copyfile(tmp_path / "lost.sqlite-wal", tmp_path / "new.sqlite-wal")
    with (
        closing(Database(str(catalogue))) as source,
        closing(Database(str(tmp_path / "new.sqlite"))) as target,
    ):
        copying.copy(source, target)
        assert set(AdStore(target).current.get(["lost", "999"])) == {"999"}
