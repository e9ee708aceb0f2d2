import contextlib
import re
import uuid

import psutil
import pytest

from muse_server.triton.installation import Installation
from tests.packaging.installs import Install, build_wheel
from tests.support import survivors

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
