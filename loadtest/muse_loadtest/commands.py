"""The benchmark commands."""

import json
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option, Typer, echo

from muse_jobs.options import RuntimeName, RuntimeOption

benchmark = Typer(help="Measure this machine.", no_args_is_help=True)

Work = Annotated[Path, Option(help="Where the workload is built, or found from a past run.")]
Ads = Annotated[int, Option(min=10, help="Open ads, when building.")]
Seekers = Annotated[int, Option(min=100, help="Seekers, when building.")]


@benchmark.command()
def serving(
    work: Work,
    ads: Ads = 70_000,
    seekers: Seekers = 20_000,
    requests: Annotated[int, Option(min=100, help="In all, over a warm-up and 3 rounds.")] = 16_000,
    callers: Annotated[int, Option(min=1)] = 32,
    runtime: RuntimeOption = RuntimeName.EMBEDDED,
) -> None:
    """CPU a request of a live cluster, beside that of the textbook stack. Ends with a JSON line."""
    from muse_loadtest.serving_cost import measure_cost
    from muse_loadtest.textbook import textbook_cpu_ms
    from muse_loadtest.workload import build_workload, count_open_ads

    build_workload(work, ads, seekers)
    cost, ads = measure_cost(work, runtime, requests, callers), count_open_ads(work)
    textbook = textbook_cpu_ms(ads)
    figures = {
        "runtime": runtime,
        "open_ads": ads,
        "callers": callers,
        "cpu_ms": round(cost.cpu_ms, 3),
        "requests_a_second": round(cost.requests_a_second),
        "textbook_cpu_ms": round(textbook, 3),
        "ratio": round(cost.cpu_ms / textbook, 3),
    }
    echo(json.dumps(figures))


@benchmark.command()
def catalogue(
    work: Work,
    ads: Ads = 70_000,
    seekers: Seekers = 20_000,
    seconds: Annotated[float, Option(min=1, max=3_600, help="Of paced writing.")] = 60,
    write_rate: Annotated[float, Option(min=1, help="Ads a second, in batches of 250.")] = 500,
    request_rate: Annotated[float, Option(min=1, help="Recommendations a second.")] = 50,
) -> None:
    """How soon a write is recommended, and a new replica ready. Ends with a JSON line."""
    from muse_loadtest.freshness import Load, measure_freshness
    from muse_loadtest.workload import build_workload, count_open_ads

    build_workload(work, ads, seekers)
    load = Load(seconds, write_rate, request_rate)
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        figures = measure_freshness(work, f"{scratch}/muse.sqlite", load)
    rounded = {name: round(value, 3) for name, value in figures.items()}
    echo(json.dumps({"open_ads": count_open_ads(work), **vars(load), **rounded}))
