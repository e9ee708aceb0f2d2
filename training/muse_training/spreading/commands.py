"""The command that measures spreading."""

from typing import Annotated

from typer import Option, echo

from muse_jobs.options import ModelFolder, RankerOption, SettingsFile, TierOption
from muse_training.options import DatasetFolder, HistoryFolder, OpenOn, checked_spread

_SPREADS = (0.25, 0.5)


def exposure(
    model: ModelFolder,
    dataset: DatasetFolder,
    spread: Annotated[
        list[float] | None,
        Option(help="A setting to try beside 0. Repeatable. Default: 0.25 and 0.5."),
    ] = None,
    history: HistoryFolder = None,
    settings: SettingsFile = None,
    tier: TierOption = None,
    ranker: RankerOption = None,
    at: OpenOn = None,
    max_seekers: Annotated[int, Option(min=1, max=200_000, help="Sample this many.")] = 20_000,
) -> None:
    """Show what --spread does to the most shown ads' share, to recall and to simulated hires."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from muse_jobs.model.folder import Model
    from muse_jobs.ranking.rankers import ranker_name
    from muse_jobs.tables.columns import day_number
    from muse_training.spreading.trial import read_trial, run_trial

    spreads, opened = sorted({0.0, *map(checked_spread, spread or _SPREADS)}), Model.open(model)
    name = ranker_name(opened, tier, ranker)
    trial = read_trial(opened, dataset, day_number(at) if at else None, max_seekers)
    headings = ["spread", "top 1% share", "ads shown", "recall@10"]
    headings += ["hires", "their appeal"] if trial.truth else []
    table = Table(*(Column(each, justify="right") for each in headings), box=box.SIMPLE_HEAD)
    for setting, shown, recall, hires, reached in run_trial(trial, opened, name, spreads, history):
        if not reached:
            echo(f"warning: prices cannot spread these seekers as far as {setting:g}", err=True)
        table.add_row(
            f"{setting:g}",
            *(f"{each:.4f}" for each in (shown.top_percent_share, shown.coverage, recall)),
            *([f"{hires.hires:,}", f"{hires.appeal:.3f}"] if hires else []),
        )
    echo(
        f"{'simulated: ' if trial.truth else ''}{len(trial.seekers):,} seekers, "
        f"{len(trial.ads):,} ads and {len(trial.pairs):,} pairs, ranked by {name}"
    )
    Console(highlight=False).print(table)
