"""The commands that run on Ray, as real processes."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
import torch
from typer.testing import CliRunner

from muse_jobs.cli.app import build_app
from muse_jobs.cli.processes import child, muse_command
from muse_jobs.index.encoder import Encoder, PastAds
from muse_jobs.io.tables.dataset import distinct_pairs, read_dataset
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_training.cluster.session import LOOPBACK_ONLY, private_home
from tests.support import (
    QUICK_TOML,
    TODAY,
    as_csv,
    family,
    listening_hosts,
    refusal,
    succeed,
    survivors,
)
from tests.titles.trades import write_taxonomy

pytestmark = pytest.mark.slow


@pytest.fixture
def quick(tmp_path):
    (tmp_path / "quick.toml").write_text(QUICK_TOML)
    return "--settings", tmp_path / "quick.toml"


@pytest.fixture(scope="module")
def ray_cluster(tmp_path_factory):
    """A Ray started as a platform team would, and the environment in which to join it."""
    environment = os.environ | LOOPBACK_ONLY | private_home(tmp_path_factory.mktemp("home"))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    start = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", f"--port={port}"]
    start += ["--node-ip-address=127.0.0.1", "--include-dashboard=false", "--disable-usage-stats"]
    start += ["--num-cpus=2"]
    with child(start, environment=environment | {"PYTHONUNBUFFERED": "1"}) as head:
        next(line for line in head.stdout if "Ray runtime started" in line)
        yield ("--address", f"127.0.0.1:{port}"), environment
        processes = family(head)
        head.kill()  # Asked politely, it waits 20 seconds.
    for straggler in survivors(processes, 0):
        straggler.kill()


def test_two_workers_stay_on_loopback_stop_on_ctrl_c_and_one_resumes(
    ray_cluster, small_data, quick, tmp_path, tmp_path_factory
):
    labels = tmp_path_factory.mktemp("labels")
    (labels / "fixes.csv").write_text("title,occupation\nmitron,urn:job:baker\n")
    french = shutil.copytree(small_data, labels / "french", ignore=shutil.ignore_patterns("ads.*"))
    ads = pl.read_parquet(small_data / "ads.parquet")
    theirs = as_csv(ads.rename({"wage": "Rémunération"}).with_columns(url=1), french / "ads.csv")
    theirs.write_bytes(theirs.read_text("utf-8").encode("cp1252"))
    with quick[1].open("a", encoding="utf-8") as file:
        file.write("[tables.ads]\nencoding = 'cp1252'\ncolumns.wage = 'Rémunération'")
    arguments = "train", french, "--out", tmp_path / "model", "--workers", 2, "--seed", 3
    arguments += "--taxonomy", write_taxonomy(labels / "taxonomy.parquet"), "--matcher", "lexical"
    arguments += "--corrections", labels / "fixes.csv", *quick
    with child(muse_command(*arguments), stderr=subprocess.PIPE) as training:
        epoch = next(line for line in training.stdout if line.startswith("MUSE.0 "))
        assert "held-out NDCG" in epoch
        processes = family(training)
        assert sum("RayTrainWorker" in " ".join(each.cmdline()) for each in processes) == 2
        assert listening_hosts(processes) == {"127.0.0.1"}
        os.killpg(training.pid, signal.SIGINT)
        assert "Traceback" not in training.communicate(timeout=120)[1]
        assert training.returncode == 130
    assert survivors(processes) == []
    assert {path.name for path in tmp_path.iterdir()} == {"quick.toml", "model.checkpoints"}

    assert "add --resume" in refusal(*arguments)
    assert "no checkpoint for this data" in refusal(*arguments, "--resume", "--seed", 5)
    progress = succeed(*arguments, "--resume", "--workers", 1).stdout
    assert "each facet" not in progress
    assert "all pairs" in progress and "of ads have an occupation" in progress
    model = Model.open(tmp_path / "model")
    pairs = f"trained-pairs-{model.card.id}.npy"
    assert {path.name for path in tmp_path.iterdir()} == {"quick.toml", "model", pairs}
    assert model.card.validation["muse0"] > 0.4 and model.card.settings["seed"] == 3
    matcher = Encoder.of(model, EmbeddedRuntime(model)).occupation_coder.matcher
    assert matcher.matches(["Mitron"])[0].occupation == "urn:job:baker"

    # The model, and a copy of it, read the same exporter's files with no --settings.
    address, environment = ray_cluster
    half, shards = tmp_path / "half", tmp_path / "shards"
    succeed("half-precision", model.folder, "--out", half)
    succeed("shard", half, "--ads", theirs, "--at=any", "--out", shards, *address, env=environment)
    indexed = pl.read_parquet(shards / "*/ads.parquet")
    assert indexed.sort("ad_id")["wage"].equals(ads.sort("ad_id")["wage"])
    theirs.write_bytes(theirs.read_bytes().replace(b",hours,", b",Heures,", 1))
    files = "--seekers", french / "seekers.parquet", "--ads", theirs
    for command in (
        ("recommend", half, *files, "--out", tmp_path / "out.csv"),
        ("recommend-seekers", half, *files, "--out", tmp_path / "out.csv"),
        ("evaluate", half, french, "--out", tmp_path / "report"),
        ("audit", half, french, "--out", tmp_path / "report"),
        ("neutrality", french, "--model", half, "--out", tmp_path / "report"),
        ("exposure", half, french),
    ):
        error = CliRunner().invoke(build_app(), list(map(str, command))).exception
        assert "lacks hours, which the model relies on, and nothing reads 'Heures';" in str(error)


def test_recommend_reads_history_up_to_its_date(ray_cluster, model, data, in_process, tmp_path):
    address, environment = ray_cluster
    dataset, day = read_dataset(data), TODAY - timedelta(days=3)
    keen = dataset.interactions.filter(pl.len().over("seeker_id") > 8)
    asked = dataset.seekers.join(keen, "seeker_id", how="semi", maintain_order="left")
    asked.write_parquet(tmp_path / "seekers.parquet")
    options = "--seekers", tmp_path / "seekers.parquet", "--ads", data / "open_ads.parquet"
    options += "--history", data, "--at", day, "--tier", 2, "--out", tmp_path / "out.parquet"
    succeed("recommend", model.folder, *options, *address, env=environment)
    found = (
        pl.read_parquet(tmp_path / "out.parquet").group_by("seeker_id", maintain_order=True).all()
    )
    events = distinct_pairs(keen).filter(pl.col("date") <= day).join(dataset.ads, "ad_id")
    past = PastAds.of_events(
        events.join(asked.select("seeker_id").with_row_index("owner"), "seeker_id")
    )
    assert found["ad_id"].to_list() == in_process.ad_ids(asked, past=past, at=day)
    assert found["ad_id"].to_list() != in_process.ad_ids(asked, at=day)


def test_recommend_at_any_date_keeps_closed_ads_and_writes_safe_csv(model, tmp_path):
    (tmp_path / "seekers.csv").write_text("seeker_id\n=1+1\n")
    (tmp_path / "ads.csv").write_text("ad_id,closes\n007,2001-01-01\n")
    files = [f"--{name}={tmp_path / name}.csv" for name in ("seekers", "ads", "out")]
    assert succeed("recommend", model.folder, *files, "--at", "any").stderr == ""
    assert (tmp_path / "out.csv").read_text().splitlines()[1].startswith("'=1+1,007,1,")
    assert {path.name for path in tmp_path.iterdir()} == {"seekers.csv", "ads.csv", "out.csv"}


@pytest.mark.parametrize("command", ["recommend", "recommend-seekers", "shard"])
def test_a_batch_command_means_today_and_refuses_a_day_with_no_open_ad(command, model, tmp_path):
    today, day = date.today(), timedelta(days=1)
    seekers, ads = tmp_path / "seekers.csv", tmp_path / "ads.csv"
    seekers.write_text("seeker_id\ns\n")
    arguments = [
        command,
        model.folder,
        "--ads",
        ads,
        *["--seekers", seekers] * (command != "shard"),
    ]

    def offered(*options):
        out = tmp_path / f"{len(options)}.parquet"
        words = map(str, [*arguments, "--out", out, *options])
        CliRunner().invoke(build_app(), list(words), catch_exceptions=False)
        return set(pl.read_parquet(out / "*/ads.parquet" if out.is_dir() else out)["ad_id"])

    shut = f"ad_id,opens,closes\nclosed,,{today - day}\nlater,{today + 2 * day},\n"
    ads.write_text(f"{shut}open,,{today + day}\nundated,,\n")
    assert offered() == {"open", "undated", *["later"] * (command == "shard")}
    assert offered("--at", "any") == {"open", "undated", "later", "closed"}
    ads.write_text(shut)
    line = refusal(*arguments, "--out", tmp_path / "none.parquet")
    assert "no ad is open" in line and "--at any" in line
    assert not (tmp_path / "none.parquet").exists()


def test_bad_input_ends_in_one_line_and_no_output(model, small_data, tmp_path):
    bad, out = shutil.copytree(small_data, tmp_path / "bad"), tmp_path / "out.csv"
    ads = pl.read_parquet(bad / "ads.parquet")
    pl.concat([ads, ads[0]]).write_parquet(bad / "ads.parquet")
    damaged = shutil.copytree(model.folder, tmp_path / "damaged")
    (damaged / "features.json").write_text("{}")
    duplicate = (
        f"error: {bad / 'ads.parquet'}, row {len(ads) + 1}: ad_id is a duplicate, found 'a0'"
    )
    files = "--ads", bad / "ads.parquet", "--out", out
    assert refusal("train", bad, "--out", out) == duplicate
    assert refusal("shard", model.folder, *files) == duplicate
    assert (
        refusal("recommend", model.folder, "--seekers", bad / "seekers.parquet", *files)
        == duplicate
    )
    assert "features.json: the model is damaged" in refusal("shard", damaged, *files)
    assert "already exists" in refusal("train", small_data, "--out", damaged)
    assert {path.name for path in tmp_path.iterdir()} == {"bad", "damaged"}


def test_cuda_trains_or_says_that_there_is_none(small_data, quick, tmp_path):
    arguments = "train", small_data, "--out", tmp_path / "model", "--device", "cuda", *quick
    if torch.cuda.is_available():
        assert "ranks with" in succeed(*arguments).stdout
    else:
        assert "no CUDA device" in refusal(*arguments)
