"""The command that measures exposure re-ranking."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from muse_jobs.cli.options import JsonOption, ModelFolder, RankerOption, SettingsFile, TierOption
from muse_training.cli.options import (
    DAY_FORMATS,
    DatasetFolder,
    HistoryFolder,
    checked_spread,
    day_asked,
)

if TYPE_CHECKING:
    from muse_training.batch.exposure.evaluation import Result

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
    at: Annotated[
        datetime | None,
        Option(
            formats=DAY_FORMATS,
            help="The past day to replay. Default: any, or a simulated market's last day.",
        ),
    ] = None,
    max_seekers: Annotated[int, Option(min=1, max=200_000, help="Sample this many.")] = 20_000,
    as_json: JsonOption = False,
) -> None:
    """Show what --spread does to the most shown ads' share, to recall and to simulated hires."""
    from muse_jobs.model.folder import Model
    from muse_jobs.model.reading import reading_for
    from muse_jobs.ranking.rankers import ranker_name
    from muse_training.batch.exposure.evaluation import evaluate_spreads, read_evaluation_set
    from muse_training.datasets.trained_pairs import stage_notes

    spreads, opened = sorted({0.0, *map(checked_spread, spread or _SPREADS)}), Model.open(model)
    name = ranker_name(opened, tier, ranker)
    with reading_for(opened):
        market = read_evaluation_set(opened, dataset, day_asked(at) if at else None, max_seekers)
        results = list(evaluate_spreads(market, opened, name, spreads, history))
    for note in stage_notes([market.stage or opened]):
        echo(f"warning: {note}", err=True)
    for missed in (each.spread for each in results if not each.reached):
        echo(f"warning: penalties cannot reach a spread of {missed:g}", err=True)
    sizes = {"seekers": len(market.seekers), "ads": len(market.ads), "pairs": len(market.pairs)}
    if as_json:
        about = {"simulated": bool(market.truth), "ranker": name, **sizes}
        echo(json.dumps(about | {"results": [*map(_figures, results)]}, indent=1))
    else:
        counts = "{seekers:,} seekers, {ads:,} ads and {pairs:,} pairs".format_map(sizes)
        echo(f"{'simulated: ' if market.truth else ''}{counts}, ranked by {name}")
        _show(results)


def _figures(result: "Result") -> dict[str, float | None]:
    hires = result.hires
    return {
        "spread": result.spread,
        "reached": result.reached,
        "top_percent_share": result.exposure.top_percent_share,
        "coverage": result.exposure.coverage,
        "recall@10": result.recall,
        "hires": hires.hires if hires else None,
        "appeal": hires.appeal if hires else None,
    }


def _show(results: Sequence["Result"]) -> None:
    from muse_jobs.io.report_page import render_summary, summary_table

    headings = ["spread", "top 1% share", "ads shown", "recall@10"]
    headings += ["hires", "their appeal"] if results[0].hires else []
    table = summary_table(*headings, left=0)
    for setting, shown, recall, hires, _ in results:
        table.add_row(
            f"{setting:g}",
            *(f"{each:.4f}" for each in (shown.top_percent_share, shown.coverage, recall)),
            *([f"{hires.hires:,}", f"{hires.appeal:.3f}"] if hires else []),
        )
    echo(render_summary(table), nl=False)
