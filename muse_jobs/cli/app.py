"""The `muse` command. Each package registers its subcommands as entry points.

A subcommand imports its libraries when it runs, so that `--help` needs none of them.
"""

from importlib.metadata import entry_points
from typing import Any

import typer
from typer.core import TyperGroup

from muse_jobs.cli.exits import run_to_exit
from muse_jobs.environment import disable_grpc_in_forks

GROUPS = {
    "From your tables to recommendations": ("check", "train", "recommend", "shard", "serve"),
    "Try it, and prepare data": ("demo", "simulate", "import", "titles", "skills"),
    "Judge a model": ("evaluate", "audit", "neutrality", "exposure", "experiment"),
    "Recommend to employers": ("recommend-seekers",),
    "Run a cluster": ("gateway", "shard-server", "catalogue", "status", "rollout", "rollback"),
    "Keep learning": ("retrain",),
    "Measure speed": ("loadtest", "benchmark"),
    "Use Triton and GPUs": ("install-triton", "check-triton", "check-gpu", "half-precision"),
}


class _GroupedHelp(TyperGroup):
    """Typer groups commands only with Rich, which is slow to import."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        others = sorted(set(self.commands).difference(*GROUPS.values()))
        for heading, names in {**GROUPS, "Other commands": others}.items():
            installed = (name for name in names if name in self.commands)
            rows = [(name, self.commands[name].get_short_help_str(120)) for name in installed]
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_GroupedHelp,
        help="Job recommendation for a national employment service. Start with `muse demo`.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for entry in entry_points(group="muse_jobs.commands"):
        command = entry.load()
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=entry.name)
        else:
            app.command(entry.name)(command)
    return app


def main() -> None:
    disable_grpc_in_forks()
    run_to_exit(lambda: build_app()(prog_name="muse"))
