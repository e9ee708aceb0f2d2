"""What can be checked of the manual by reading it."""

import re
import shlex

import pytest
from pydantic import BaseModel

from muse_jobs.io.tables.settings import TableSettings
from muse_training.settings import Settings
from tests.docs import reference
from tests.docs.pages import (
    MUSE,
    PAGES,
    blocks_of,
    commands_in,
    flags_of,
    muse_arguments,
    parse,
    prose_of,
    subcommand,
)
from tests.support import ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
ALL_MARKDOWN = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def anchors_of(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    return broken


def every_flag(command):
    return flags_of(command).union(*map(every_flag, getattr(command, "commands", {}).values()))


def test_the_manual_is_short_enough_to_read():
    assert len(PAGES) <= 12
    assert sum(len(page.read_text().split()) for page in PAGES) <= 14_000


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"]({page})" not in readme] == []


def test_the_reference_is_up_to_date_and_holds_nothing_else():
    written = {path.name: path.read_text() for path in reference.FOLDER.iterdir()}
    assert written == reference.pages(), "run make reference"


def test_every_setting_is_described():
    defaults = {name: field.default for name, field in Settings.model_fields.items()}
    sections = {name: type(each) for name, each in defaults.items() if isinstance(each, BaseModel)}
    top = reference.descriptions(Settings)
    assert [name for name in top if not top[name] and name not in sections] == []
    del sections["preferences"]  # One sentence describes all its weights.
    for section in (*sections.values(), TableSettings):
        assert [name for name, text in reference.descriptions(section).items() if not text] == []


@pytest.mark.parametrize("page", ALL_MARKDOWN, ids=lambda page: page.stem)
def test_links_and_anchors_resolve(page):
    assert broken_links(page) == []


def test_a_broken_link_would_be_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A/B tests\n[a](#ab-tests) [b](page.md#b) [c](c.md)\n```sh\n# b\n```\n")
    assert broken_links(page) == ["page.md#b", "c.md"]


def test_the_source_names_only_pages_that_exist():
    folders = "muse_jobs", "training", "server", "loadtest", "proto"
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
    text = b"".join(path.read_bytes() for path in files if "__pycache__" not in path.parts)
    named = {name.decode() for name in re.findall(rb"docs/[\w/-]+\.md", text)}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_readmes_figures_are_on_the_results_page():
    table = (ROOT / "README.md").read_text().partition("## Figures")[2].partition("## ")[0]
    figures = set(re.findall(r"\.\d{3}\b|[\d.]+ ms", table))
    results = set(re.findall(r"\.\d{3}\b|[\d.]+ ms", (ROOT / "docs/results.md").read_text()))
    assert figures and figures - results == set()


@each_page
def test_every_block_of_commands_is_one_that_the_tests_run(page):
    for block in blocks_of(page):
        if block.language not in ("sh", "python"):
            assert block.language in ("", "csv", "json", "toml", "yaml"), "no test would run this"
            assert not re.search(r"^(\$ )?muse [a-z]", block.to_run, re.M), "say that this is `sh`"


@each_page
def test_marked_commands_parse_and_the_prose_names_real_flags(page):
    for block in blocks_of(page):
        for command in commands_in(block.marked) if block.language == "sh" else ():
            if arguments := muse_arguments(command):
                parse(arguments)
    for quoted in re.findall(r"`muse (\w[^`]*)`", prose_of(page)):
        command, rest = subcommand(shlex.split(quoted))
        assert {word for word in rest if word.startswith("--")} <= flags_of(command), quoted
    alone = set(re.findall(r"`(--[a-z-]+)[ `]", prose_of(page)))
    assert alone - every_flag(MUSE) == set()
