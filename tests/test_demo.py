import contextlib
import os
import re
import uuid

import psutil

from tests.support import succeed, survivors


def test_the_demo_shows_ten_ads_and_leaves_no_process(tmp_path):
    mark = uuid.uuid4().hex
    # Without SPT_NOENV, Ray overwrites the environment of the processes that it renames.
    arguments = "demo", "--seekers", 2_000, "--runtime", "triton"
    shown = succeed(
        *arguments, cwd=tmp_path, env=os.environ | {"MUSE_TEST_MARK": mark, "SPT_NOENV": "1"}
    ).stdout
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
