"""The commands that make a model and judge it."""

from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, echo

from muse_jobs.cli.options import DATE_FORMATS, JsonOption, ModelFolder, PlacesOption, SettingsFile
from muse_training.cli.options import (
    CodedFile,
    CorrectionsFile,
    DatasetFolder,
    Device,
    LanguagesOption,
    MatcherOption,
    NewFolder,
    OptionalTaxonomy,
    ReportPath,
)


def simulate(
    out: NewFolder,
    seekers: Annotated[int, Option(min=1, max=50_000_000)] = 20_000,
    ads: Annotated[int, Option(min=1, max=5_000_000, help="Open at one time, in all.")] = 4_000,
    regions: Annotated[int, Option(min=1, max=100)] = 4,
    seed: Annotated[int, Option(min=0)] = 0,
    weeks: Annotated[int, Option(min=1, max=520, help="How far back the records go.")] = 26,
    noise: Annotated[float, Option(min=0, max=1, help="At 1, matches are random.")] = 0.25,
    gender_gap: Annotated[
        float, Option(help="How much lower women's matches pay, in log wage, all else equal.")
    ] = 0.0,
    gender_proxies: Annotated[
        float, Option(min=0, max=1, help="The share of seekers whose tags and text hint at gender.")
    ] = 0.0,
    segregation: Annotated[
        float, Option(min=0, max=0.5, help="How far from a half a trade's share of women can be.")
    ] = 0.3,
    impressions: Annotated[
        float,
        Option(
            min=0,
            max=10_000,
            help="About how many ads a site shows each seeker, ten to a list. Adds showings, "
            "clicks, dismissals, ratings, and more applications and hires. Try 30.",
        ),
    ] = 0.0,
    drift: Annotated[
        float, Option(min=0, max=1, help="The share of tastes that changes in a week. Try 0.1.")
    ] = 0.0,
    today: Annotated[
        datetime | None, Option(formats=DATE_FORMATS, help="When the records end. Default: today.")
    ] = None,
) -> None:
    """Write a simulated labour market as a dataset."""
    from muse_jobs.cli.progress import progress_bar
    from muse_jobs.io.files import new_folder
    from muse_training.datasets.simulation.market import Scenario, run_market
    from muse_training.datasets.simulation.tables import write_market

    last_day = today.date() if today else date.today()
    gender = gender_gap, gender_proxies, segregation
    scenario = Scenario(
        seekers, ads, regions, last_day, seed, weeks, noise, *gender, impressions, drift
    )
    with new_folder(out) as draft, progress_bar("Simulating days", 7 * weeks) as advance:
        outcome = run_market(scenario, advance)
        write_market(outcome, scenario, draft)
    hires = outcome.hires
    echo(f"{out}: {seekers:,} seekers, {len(outcome.ads):,} ads ({ads:,} open), {hires:,} hires")


def train(
    dataset: Annotated[
        Path,
        Argument(
            metavar="DATASET",
            help="A folder with ads, and perhaps seekers and interactions; or a table of ads.",
        ),
    ],
    out: NewFolder,
    settings: SettingsFile = None,
    preset: Annotated[
        Literal["default", "paper"] | None, Option(help="`paper` is the method as published.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, help="Default: the settings' seed, or 0.")] = None,
    adversary: Annotated[
        float | None, Option(help="How hard to keep gender out of the seekers' vectors. Try 10.")
    ] = None,
    split: Annotated[
        Literal["dates", "weeks", "seekers"] | None,
        Option(help="What to hold out. Default: later dates, else seekers."),
    ] = None,
    test_share: Annotated[
        float | None,
        Option(help="The share held out for `muse evaluate`; 0 for none. Default: 0.05."),
    ] = None,
    test_from: Annotated[
        datetime | None, Option(formats=DATE_FORMATS, help="Hold out from this date instead.")
    ] = None,
    learn_held_out: Annotated[
        bool | None,
        Option(
            help="Go on to learn from what was held out; `muse evaluate` then scores the stage "
            "before that. Default: yes, unless you chose the split or the paper's preset."
        ),
    ] = None,
    taxonomy: OptionalTaxonomy = None,
    places: PlacesOption = None,
    corrections: CorrectionsFile = None,
    coded: CodedFile = None,
    matcher: MatcherOption = None,
    language: LanguagesOption = None,
    workers: Annotated[int, Option(min=1, help="More than one train in parallel on Ray.")] = 1,
    device: Annotated[Device, Option(help="With cuda, each worker takes one GPU.")] = Device.CPU,
    address: Annotated[
        str | None, Option(help="A Ray cluster to train on, as host:port. Default: this machine.")
    ] = None,
    checkpoints: Annotated[
        Path | None,
        Option(
            help="A folder that every node can reach. It keeps the prepared features for the "
            "next run. Default: OUT.checkpoints, which is removed."
        ),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the last checkpoint.")] = False,
) -> None:
    """Train both tiers and write a model folder."""
    from muse_training import api
    from muse_training.settings import load_settings

    chosen = load_settings(
        settings,
        preset=preset,
        seed=seed,
        adversary=adversary,
        split={
            "by": split,
            "test_share": test_share,
            "test_from": test_from,
            "learn_held_out": learn_held_out,
        },
        titles={"matcher": matcher, "languages": language},
    )
    model = api.train(
        dataset,
        out,
        settings=chosen.model_dump(),
        taxonomy=taxonomy,
        places=places,
        corrections=corrections,
        coded=coded,
        workers=workers,
        device=device.value,
        address=address,
        checkpoints=checkpoints,
        resume=resume,
        download=True,
        log=echo,
    )
    if not model.validation and model.default_ranker == "muse0":
        echo("warning: too few pairs could be held out to train and judge the rerankers", err=True)
    echo(f"{out}: {model}")


def evaluate(
    model: ModelFolder,
    dataset: DatasetFolder,
    out: ReportPath,
    history: Annotated[
        Path | None,
        Option(help="Earlier data: seekers' histories, and the baselines' training set."),
    ] = None,
    settings: SettingsFile = None,
    against: Annotated[Path | None, Option(help="Another model to compare with.")] = None,
    max_drop: Annotated[
        float | None, Option(min=0, help="Exit with 3 if MODEL is more than this below --against.")
    ] = None,
    gate_metric: Annotated[str, Option(help="The metric that --max-drop reads.")] = "recall@10",
    gate_on: Annotated[
        Literal["all", "hires", "applications"], Option(help="The pairs that --max-drop reads.")
    ] = "all",
    baselines: Annotated[bool, Option(help="Fit XGBoost, DropoutNet and the others too.")] = True,
    max_seekers: Annotated[
        int | None,
        Option(
            min=1,
            max=50_000,
            help="Sample this many. By default 5,000, or 1,000 if baselines must rank over "
            "200,000 open ads and there is no --max-drop.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score a model on the pairs that it did not train on, beside baselines."""
    from muse_jobs.cli.reports import publish
    from muse_jobs.io.report_page import page_path
    from muse_training import api

    page = page_path(out)
    report = api.evaluate(
        model,
        dataset,
        history=history,
        against=against,
        max_drop=max_drop,
        gate_metric=gate_metric,
        gate_on=gate_on,
        baselines=baselines,
        max_seekers=max_seekers,
    )
    publish(report, page, as_json=as_json)
