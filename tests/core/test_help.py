import re

import typer.main
from typer.testing import CliRunner

from muse_jobs.cli.app import build_app


def groups_in_help(app):
    """By heading, the commands listed under it."""
    printed = CliRunner().invoke(app, ["--help"]).stdout
    assert "..." not in printed.partition("Options:")[2], "a summary is cut short"
    sections = re.findall(r"^(\S.*):\n((?:  .*\n)+)", printed, re.M)
    groups = {heading: re.findall(r"^  ([a-z-]+)", rows, re.M) for heading, rows in sections}
    assert groups.pop("Options") == ["--help"]
    return groups


def test_help_starts_with_the_path_from_tables_to_a_server_and_lists_each_command_once():
    app = build_app()
    groups = groups_in_help(app)
    assert next(iter(groups.values())) == ["check", "train", "recommend", "shard", "serve"]
    listed = [name for names in groups.values() for name in names]
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
    assert "Other commands" not in groups, "give the new command a group in cli/app.py"


def test_a_command_from_another_package_is_listed_last():
    app = build_app()
    app.command("extra")(lambda: None)
    assert list(groups_in_help(app).items())[-1] == ("Other commands", ["extra"])
