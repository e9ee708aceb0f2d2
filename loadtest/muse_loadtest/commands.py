"""The benchmark commands."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option, Typer, echo

from muse_jobs.options import RuntimeName, RuntimeOption

benchmark = Typer(help="Measure this machine.", no_args_is_help=True)


@benchmark.command()
def serving(
    work: Annotated[Path, Option(help="Where the workload is built, or found from a past run.")],
    ads: Annotated[int, Option(min=10, help="Open ads, when building.")] = 70_000,
    seekers: Annotated[int, Option(min=100, help="Seekers, when building.")] = 20_000,
    requests: Annotated[int, Option(min=100, help="In all, over a warm-up and 3 rounds.")] = 16_000,
    callers: Annotated[int, Option(min=1)] = 32,
    runtime: RuntimeOption = RuntimeName.EMBEDDED,
) -> None:
    """CPU a request of a live cluster, beside that of the textbook stack. Ends with a JSON line."""
    from muse_loadtest.serving_cost import build_workload, measure_cost, open_ads
    from muse_loadtest.textbook import textbook_cpu_ms

    build_workload(work, ads, seekers)
    cost, ads = measure_cost(work, runtime, requests, callers), open_ads(work)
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
