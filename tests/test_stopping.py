"""Ctrl-C, which a terminal sends to the whole group, and SIGTERM."""

import os
import re
import signal
import subprocess
import sys
from contextlib import chdir, suppress

import psutil
import pytest

from muse_jobs.cli.processes import child, muse_command
from muse_jobs.cli.signals import INTERRUPTED
from tests.server.harness import eventually
from tests.support import family, survivors

pytestmark = pytest.mark.slow


def stop(arguments, folder, number, when):
    """Returns the exit code, once nothing is left of the command."""
    with chdir(folder), child(muse_command(*arguments), stderr=subprocess.PIPE) as command:
        eventually(lambda: command.poll() is not None or when(command))
        processes = family(command)
        os.killpg(command.pid, number)
        _, errors = command.communicate(timeout=120)
    assert not re.search("^(Traceback|error:)", errors, re.M)
    assert survivors(processes) == []
    return command.returncode


def has_child(word):
    def check(command):
        with suppress(psutil.NoSuchProcess):
            return any(word in " ".join(each.cmdline()) for each in family(command)[1:])

    return check


def test_shard_is_stopped_while_ray_starts(model, data, tmp_path):
    arguments = "shard", model.folder, "--ads", data / "open_ads.parquet", "--out", "shards"
    arguments += "--at", "any", "--address", "local"
    assert stop(arguments, tmp_path, signal.SIGTERM, has_child("raylet")) == INTERRUPTED
    assert not any(tmp_path.iterdir())


def test_train_stopped_before_its_first_checkpoint_keeps_nothing(small_data, tmp_path):
    arguments = "train", small_data, "--out", "model", "--address", "local"
    code = stop(arguments, tmp_path, signal.SIGTERM, lambda _: any(tmp_path.glob("*/run-*")))
    assert code == INTERRUPTED and not any(tmp_path.iterdir())


def test_recommend_is_stopped_with_its_table_begun(model, data, tmp_path):
    files = "--seekers", data / "seekers.parquet", "--ads", data / "open_ads.parquet"
    arguments = "recommend", model.folder, *files, "--at", "any", "--out", "out.csv"
    arguments += "--address", "local"
    code = stop(arguments, tmp_path, signal.SIGINT, lambda _: any(tmp_path.glob(".*/out.csv")))
    assert code == INTERRUPTED and not any(tmp_path.iterdir())


def test_serve_is_stopped_while_its_gateway_starts(model, shards, tmp_path):
    arguments = "serve", model.folder, shards, "--port=0", "--shard-servers=1", "--database=ads"
    assert stop(arguments, tmp_path, signal.SIGINT, has_child("roles gateway")) == 0


def test_the_demo_is_stopped_with_its_dataset_begun(tmp_path):
    arguments = "demo", "--seekers", 200_000
    code = stop(arguments, tmp_path, signal.SIGINT, lambda _: any(tmp_path.glob("*/.data.*/data")))
    assert code == INTERRUPTED and not any(tmp_path.glob("*/*"))


def test_a_second_signal_lets_the_tidying_end_and_a_librarys_own_error_is_not_shown():
    script = """
import signal
from muse_jobs.cli.signals import interruptible
with interruptible():
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        signal.raise_signal(signal.SIGINT)
        print("tidied")
        raise ImportError("initialization failed")
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (INTERRUPTED, "tidied\n", "")
