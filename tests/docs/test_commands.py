"""Every `sh` and `python` block of the README and of docs/ is run, unless it has a mark.

A mark is a comment such as `# Needs Docker` or `# Takes minutes`; `pages.py` lists them. The `muse`
commands after one are only parsed. The tutorial runs first, from CSV files alone. Each other page
runs in a folder of its own, which holds the tutorial's model and what `stock` adds. A block that
starts with a file's name, as in `# trial.toml`, is written to that file.
"""

import json
import re
import shutil
import socket
from collections import defaultdict
from contextlib import ExitStack, suppress
from functools import cache

import polars as pl
import pytest
import trustme

from muse_jobs.cli.processes import serving_http
from muse_jobs.model.folder import Model
from muse_server.triton.process import local_triton
from tests.docs.pages import PAGES, blocks_of
from tests.docs.reader import Reader
from tests.server.harness import free_port
from tests.server.test_security import identity
from tests.support import ROOT, as_csv
from tests.titles.trades import trades, write_taxonomy

pytestmark = pytest.mark.slow

TUTORIAL, TRAINING, SERVING = (ROOT / f"docs/{n}.md" for n in ("tutorial", "training", "serving"))
TUTORIAL_HEADERS = {"ad_id": "Reference", "wage": "Hourly pay"}


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


def tutorial_samples():
    samples = [block.to_run for block in blocks_of(TUTORIAL) if block.language == "csv"]
    return dict(zip(("seekers", "ads", "interactions"), samples, strict=True))


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    folder = tmp_path_factory.mktemp("market")
    with Reader(folder, port_for=str) as reader:
        reader.run_shell("muse simulate --regions 1 --weeks 8 --out market")
    return folder / "market"


@pytest.fixture(scope="module")
def tutorial(market, tmp_path_factory):
    """Its folder and output, for a reader whose files have just the headers that it shows."""
    folder = tmp_path_factory.mktemp("tutorial")
    (folder / "my-data").mkdir()
    for name, sample in tutorial_samples().items():
        table = pl.read_parquet(market / f"{name}.parquet")
        table = table.rename(TUTORIAL_HEADERS if name == "ads" else {})
        as_csv(table.select(sample.splitlines()[0].split(",")), folder / f"my-data/{name}.csv")
    with Reader(folder, defaultdict(free_port).__getitem__, real_ray=True) as reader:
        return folder, reader.follow(TUTORIAL)


@pytest.fixture(scope="module")
def stock(market, tutorial, tmp_path_factory):
    """Tiny files, under the names that the manual uses."""
    folder = tmp_path_factory.mktemp("stock")
    shutil.copytree(market, folder / "my-data")
    for name in ("model", "shards"):
        shutil.copytree(tutorial[0] / name, folder / name)
    shutil.copy(next(tutorial[0].glob("trained-pairs-*.npy")), folder)
    (folder / "esco").mkdir()
    write_taxonomy(folder / "esco/taxonomy.parquet")
    seekers = pl.read_parquet(folder / "my-data/seekers.parquet")
    seekers = seekers.with_columns(disability=pl.col("age") % 2 == 0)
    open_ads = pl.read_parquet(folder / "my-data/open_ads.parquet")
    seekers.write_parquet(folder / "my-data/seekers.parquet")
    titles = trades().select("occupation", title="fr")
    tables = {
        "seekers.csv": seekers,
        "open-ads.csv": open_ads,
        "their-matches.csv": seekers.select(
            "seeker_id",
            ad_id=open_ads["ad_id"].sample(len(seekers), with_replacement=True, seed=0),
            rank=1,
        ),
        "titles.csv": titles.select("title"),
        "coded-titles.csv": titles,
        "texts.csv": pl.DataFrame({"text": ["You knead dough."]}),
        "esco/skills_en.csv": pl.DataFrame({"conceptUri": "s:1", "preferredLabel": "knead dough"}),
    }
    for name, table in tables.items():
        as_csv(table, folder / name)
    identity(trustme.CA(), folder)
    (folder / "tokens.toml").write_text('[site]\ntoken = "0123456789abcdef"\nscopes = ["read"]\n')
    return folder


@pytest.fixture(scope="module")
def running(stock, tmp_path_factory):
    """By the manual's port, what starts the server that a page takes to be there already."""
    with ExitStack() as stack:

        def port_of(address):
            return address.rstrip("/").rpartition(":")[2]

        database = tmp_path_factory.mktemp("shared") / "muse.sqlite"
        release = stock / "model", stock / "shards", "--database", database
        gateway = cache(lambda: stack.enter_context(serving_http(*release)))
        triton = cache(lambda: stack.enter_context(local_triton(stock / "model/model_repository")))
        yield {
            "50051": lambda: port_of(gateway()[1]),
            "8080": lambda: port_of(gateway()[2]),
            "8001": lambda: port_of(triton()[1]),
        }


def first_of_free_ports():
    """The children of `muse serve` take the metrics ports that follow the one given."""
    while True:
        port = free_port()
        with suppress(OSError):
            for following in (port + 1, port + 2):
                socket.create_server(("127.0.0.1", following)).close()
            return port


@pytest.fixture(scope="module")
def new_model(stock, tmp_path_factory):
    """What the page on training makes, and the page on serving rolls out."""
    folder = shutil.copytree(stock, tmp_path_factory.mktemp("training"), dirs_exist_ok=True)
    with Reader(folder, port_for=str) as reader:
        reader.follow(TRAINING)
    return folder / "new-model"


@pytest.fixture
def reader(page, stock, running, tmp_path, request):
    shutil.copytree(stock, tmp_path, dirs_exist_ok=True)
    if page == SERVING:
        shutil.copytree(request.getfixturevalue("new_model"), tmp_path / "new-model")
    ports, given = defaultdict(first_of_free_ports), dict(running)
    scripts = "".join(block.to_run for block in blocks_of(page))
    if re.search(r"^muse (serve|gateway) (?!.*--port 8443)", scripts, re.M):  # It starts its own.
        del given["50051"]

    def port_for(port):
        return given[port]() if port in given else ports[port]

    with Reader(tmp_path, port_for) as reader:
        yield reader


def test_the_tutorial_leads_from_csv_files_to_three_of_their_open_ads(tutorial, market):
    _, printed = tutorial
    (answer,) = (output for code, output in printed.items() if "client.recommend" in code)
    titles = dict(pl.read_parquet(market / "open_ads.parquet").select("ad_id", "title").rows())
    matches = [re.fullmatch(r"(\S+) (.*) (\S+)", line).groups() for line in answer.splitlines()]
    assert [title for _, title, _ in matches] == [titles[ad_id] or "" for ad_id, _, _ in matches]
    assert len(matches) == 3


def test_the_tutorials_sample_rows_are_valid(tutorial, tmp_path):
    for name, sample in tutorial_samples().items():
        (tmp_path / f"{name}.csv").write_text(sample)
    with Reader(tmp_path, port_for=str) as reader:
        found = reader.run_shell(f"muse check . --settings {tutorial[0]}/settings.toml --json")
    assert json.loads(found)["errors"] == []


def test_the_training_page_makes_the_model_that_it_asks_for(new_model):
    card = Model.open(new_model).card
    assert card.has_taxonomy and sum(card.facets.values()) == 64


@each_of([page for page in PAGES if page not in (TUTORIAL, TRAINING)])
def test_the_commands_run(page, reader):
    for code, printed in reader.follow(page).items():
        if "/Recommend" in code:
            assert len(json.loads(printed)["matches"]) == 2


@each_of([ROOT / "docs/data.md"])
def test_json_is_alone_on_standard_output(reader, tmp_path):
    for command in (
        "evaluate model my-data --against model --max-drop 1 --no-baselines",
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
