"""The manual's fenced blocks, and the commands in them."""

import re
import shlex
from dataclasses import dataclass
from textwrap import dedent

import typer.main

from muse_jobs.cli.app import build_app
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MUSE = typer.main.get_command(build_app())
_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
_MARK = re.compile(
    r"^# (?:Needs (?:Docker|Kubernetes|a GPU|a cluster|a package index|downloaded data)"
    r"|Takes minutes)\b.*\n",
    re.M,
)


@dataclass(frozen=True)
class Block:
    language: str
    to_run: str
    marked: str
    """What follows a mark, and is not run."""

    @property
    def file_name(self):
        """A first line such as `# trial.toml` says that the page's commands read this block."""
        named = re.match(r"# ([\w-]+\.toml)\n", self.to_run)
        return named and named[1]


def blocks_of(page):
    found = _FENCED.findall(page.read_text())
    return [
        Block(language, *[*_MARK.split(dedent(text), maxsplit=1), ""][:2])
        for language, text in found
    ]


def prose_of(page):
    return _FENCED.sub("", page.read_text())


def commands_in(script):
    """Each is whole, though it may have several lines."""
    command = ""
    for line in script.replace("\\\n", "").splitlines(keepends=True):
        command += line
        try:
            words = shlex.split(command, comments=True)
        except ValueError:  # A quotation goes on.
            continue
        if words:
            yield command.strip()
        command = ""
    assert not command, f"a quotation never ends: {command}"


def muse_arguments(command):
    """`None` if it runs another program."""
    words = [word for word in shlex.split(command, comments=True) if word != "&"]
    while words and re.match(r"[A-Z_]+=", words[0]):
        del words[0]
    return words[1:] if words and re.fullmatch(r"(.*/)?muse", words[0]) else None


def subcommand(arguments):
    """The command that these name, and the rest of them."""
    command = MUSE
    while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command, arguments


def flags_of(command):
    return {"--help"} | {
        flag for each in command.params for flag in (*each.opts, *each.secondary_opts)
    }


def parse(arguments):
    command, rest = subcommand(arguments)
    return command.make_context(command.name, list(rest)).params
