import contextlib
import os
import re
import subprocess
import sys
import uuid

import psutil
import pytest

from muse_server.triton.installation import Installation
from tests.packaging.installs import Install, build_wheel
from tests.support import as_csv, succeed, survivors

pytestmark = pytest.mark.slow


def test_the_demo_runs_from_the_wheel_shows_ten_ads_and_leaves_no_process(tmp_path):
    install = Install.of(build_wheel(tmp_path), tmp_path / "elsewhere", ["server", "train"])
    mark = uuid.uuid4().hex
    result = install.run(
        *("muse", "demo", "--seekers", 2_000, "--runtime", "triton"),
        MUSE_TRITON_HOME=str(Installation().home),
        MUSE_TEST_MARK=mark,
        SPT_NOENV="1",  # Or Ray overwrites the environment of the processes that it renames.
    )
    assert result.returncode == 0, result.stderr
    shown = result.stdout
    ranks = re.findall(
        r"^ +(\d+) +[A-Z][a-z ]+ (?:\d+ km|remote|\?) +(?:\d+\.\d\d|\?) ", shown, re.M
    )
    assert ranks == [str(rank) for rank in range(1, 11)]
    explained = re.findall(r"^Why (\d), .+:\n(?:  [+-] .+\n)+  = First-tier score ", shown, re.M)
    assert explained == ["1", "2", "3"]
    assert "muse serve muse-demo/model muse-demo/shards --port 50051" in shown

    marked = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("MUSE_TEST_MARK") == mark:
                marked.append(process)
    assert survivors(marked) == []


def test_the_kernels_compiled_ahead_are_those_that_a_search_loads(
    model, seekers, open_ads, tmp_path
):
    def cache_files(printed):
        """By kernel. Each set of argument types has its own number."""
        return dict(re.findall(r"data (?:loaded from|saved to) .*/(\S+)\.(\d+)\.nbc", printed))

    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    command = sys.executable, "-m", "muse_jobs.cli.precompile"
    ahead = cache_files(subprocess.check_output(command, env=environment, text=True))
    files = "--seekers", as_csv(seekers[:5], tmp_path / "seekers.csv"), "--out", tmp_path / "o.csv"
    files += "--ads", as_csv(open_ads[:100], tmp_path / "ads.csv")
    printed = succeed("recommend", model.folder, *files, "--at=any", "--tier=2", env=environment)
    used = cache_files(printed.stdout)
    missed = {name.partition("-")[0] for name, _ in used.items() - ahead.items()}
    assert len(used) > 5 and missed <= {"rankers._copy_embeddings"}
