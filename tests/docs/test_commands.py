"""Every `sh` and `python` block of the README and of docs/ is run, unless it has a mark.

A mark is a comment such as `# Needs Docker` or `# Takes minutes`; `pages.py` lists them. The `muse`
commands after one are only parsed. A page runs in a folder of its own, which holds what `stock`
makes, and each block that starts with a file's name, as in `# trial.toml`.
"""

import json
import re
import shlex
import shutil
import socket
from collections import defaultdict
from contextlib import ExitStack, suppress
from functools import cache

import polars as pl
import pytest
import trustme

from muse_jobs.cli.processes import serving
from muse_server.triton.process import local_triton
from tests.docs.pages import (
    PAGES,
    blocks_of,
    commands_in,
    flags_of,
    muse_arguments,
    parse,
    subcommand,
)
from tests.docs.reader import Reader
from tests.server.harness import free_port
from tests.server.test_security import identity
from tests.support import ROOT, as_csv
from tests.titles.trades import trades, write_taxonomy

OTHER_NAMES = {
    "my-data": ["data", "test-data", "DATASET"],
    "model": ["old-model", "new-model", "MODEL"],
    "shards": ["SHARDS"],
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """Tiny files, under the names that the manual uses."""
    folder = tmp_path_factory.mktemp("stock")
    (folder / "esco").mkdir()
    write_taxonomy(folder / "esco/taxonomy.parquet")
    with Reader(folder, port_for=str) as reader:
        reader.run_shell("""
            muse simulate --regions 1 --weeks 8 --out my-data
            muse train my-data --taxonomy esco --out model
            muse shard model --ads my-data/open_ads.parquet --out shards
        """)
    seekers = pl.read_parquet(folder / "my-data/seekers.parquet")
    seekers = seekers.with_columns(disability=pl.col("age") % 2 == 0)
    open_ads = pl.read_parquet(folder / "my-data/open_ads.parquet")
    (folder / "my-data/seekers.parquet").unlink()
    titles = trades().select("occupation", title="fr")
    tables = {
        "my-data/seekers.csv": seekers,
        "seekers.csv": seekers,
        "open-ads.csv": open_ads,
        "their-matches.csv": seekers.select(
            "seeker_id",
            ad_id=open_ads["ad_id"].sample(len(seekers), with_replacement=True, seed=0),
            rank=1,
        ),
        "titles.csv": titles.select("title"),
        "coded-titles.csv": titles,
    }
    for name, table in tables.items():
        as_csv(table, folder / name)
    identity(trustme.CA(), folder)
    (folder / "tokens.toml").write_text('[site]\ntoken = "0123456789abcdef"\nscopes = ["read"]\n')
    for name, others in OTHER_NAMES.items():
        for other in others:
            (folder / other).symlink_to(name)
    return folder


@pytest.fixture(scope="module")
def running(stock, tmp_path_factory):
    """By the manual's port, what starts the server that a page takes to be there already."""
    with ExitStack() as stack:

        def port_of(server):
            return stack.enter_context(server)[1].rpartition(":")[2]

        database = tmp_path_factory.mktemp("shared") / "muse.sqlite"
        release = stock / "model", stock / "shards", "--database", database
        yield {
            "50051": cache(lambda: port_of(serving(*release))),
            "8001": cache(lambda: port_of(local_triton(stock / "model/model_repository"))),
        }


def first_of_free_ports():
    """The children of `muse serve` take the metrics ports that follow the one given."""
    while True:
        port = free_port()
        with suppress(OSError):
            for following in (port + 1, port + 2):
                socket.create_server(("127.0.0.1", following)).close()
            return port


@pytest.fixture
def reader(page, stock, running, tmp_path):
    shutil.copytree(stock, tmp_path, dirs_exist_ok=True)
    for block in blocks_of(page):
        if block.file_name:
            (tmp_path / block.file_name).write_text(block.to_run)
    ports, given = defaultdict(first_of_free_ports), dict(running)
    if any(re.search(r"^muse (serve|gateway) ", each.to_run, re.M) for each in blocks_of(page)):
        del given["50051"]

    def port_for(port):
        return given[port]() if port in given else ports[port]

    with Reader(tmp_path, port_for, stock / "model") as reader:
        yield reader


@each_page
def test_the_commands_run(page, reader):
    for block in blocks_of(page):
        if block.language == "python":
            reader.run_python(block.to_run)
        elif block.language == "sh":
            printed = reader.run_shell(block.to_run)
            if "/Recommend" in block.to_run:
                assert len(json.loads(printed)["matches"]) == 2
        else:
            assert block.language in ("", "json", "toml", "yaml"), "no test would run this block"
            assert not re.search(r"^(\$ )?muse [a-z]", block.to_run, re.M), "say that this is `sh`"


@each_page
def test_marked_commands_parse_and_the_prose_names_real_flags(page):
    for block in blocks_of(page):
        for command in commands_in(block.marked) if block.language == "sh" else ():
            if arguments := muse_arguments(command):
                parse(arguments)
    for quoted in re.findall(r"(?<!`)`muse (\w[^`]*)`", page.read_text()):
        command, rest = subcommand(shlex.split(quoted))
        assert {word for word in rest if word.startswith("--")} <= flags_of(command), quoted


@pytest.mark.parametrize("page", [ROOT / "docs/scripting.md"], ids=["scripting"])
def test_json_is_alone_on_standard_output(reader, tmp_path):
    for command in (
        "evaluate model my-data --against old-model --max-drop 1 --no-baselines",
        "audit model my-data --max-gap wage=0",
        "neutrality my-data --model model --outcome wage",
        "titles evaluate --taxonomy esco --in coded-titles.csv",
        "loadtest 127.0.0.1:50051 --seekers seekers.csv",
    ):
        printed = json.loads(reader.run_shell(f"muse {command} --out report --json"))
        assert printed == json.loads((tmp_path / "report/report.json").read_text())
    exposure = json.loads(reader.run_shell("muse exposure model my-data --spread 0.3 --json"))
    unspread, spread = exposure["results"]
    assert (unspread["spread"], spread["spread"], exposure["simulated"]) == (0, 0.3, True)
    assert spread["top_percent_share"] < unspread["top_percent_share"]
