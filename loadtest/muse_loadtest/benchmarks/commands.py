"""The benchmark commands. Each ends with its figures, as a line of JSON."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option, Typer, echo

from muse_jobs.cli.extras import require_extras
from muse_jobs.cli.options import RuntimeName, RuntimeOption
from muse_loadtest.load.options import NATIONAL_KM

benchmark = Typer(help="Measure this machine.", no_args_is_help=True)


def _buildable(work: Path) -> Path:
    require_extras("loadtest", "server", "train")
    return work


Work = Annotated[
    Path, Option(callback=_buildable, help="Where the workload is built, or found from a past run.")
]
Ads = Annotated[int, Option(min=10, help="Open ads, when building.")]
Seekers = Annotated[int, Option(min=100, help="Seekers, when building.")]
Seconds = Annotated[float, Option(min=1, max=3_600, help="At each rate that is tried.")]
Reports = Annotated[Path, Option(help="A folder to create, for the load tests' reports.")]
ShardServers = Annotated[
    int | None, Option(min=1, help="Measure the split cluster, with this many shard servers.")
]
_ADS, _SEEKERS = 70_000, 20_000


@benchmark.command()
def serving(
    work: Work,
    ads: Ads = _ADS,
    seekers: Seekers = _SEEKERS,
    requests: Annotated[int, Option(min=100, help="In all, over a warm-up and 3 rounds.")] = 16_000,
    callers: Annotated[int, Option(min=1)] = 32,
    runtime: RuntimeOption = RuntimeName.EMBEDDED,
    shared_memory: Annotated[bool, Option(help="Between Triton and the servers.")] = True,
    grow_to: Annotated[
        int | None, Option(min=10, help="Serve this many ads in one shard, with the same model.")
    ] = None,
    shard_servers: ShardServers = None,
) -> None:
    """CPU a request, by process and by stage, and a lone request's wait, beside the textbook's."""
    from muse_loadtest.benchmarks.serving_cost import measure_cost
    from muse_loadtest.benchmarks.stages import InProcess
    from muse_loadtest.benchmarks.textbook import textbook_cpu_ms
    from muse_loadtest.benchmarks.workload import Workload

    region = Workload.region(work, ads, seekers)
    workload = region.grown(grow_to) if grow_to else region
    options = [
        "--runtime",
        runtime,
        *["--no-shared-memory"] * (not shared_memory),
        *_shape(shard_servers),
    ]
    cost = measure_cost(workload, options, requests, callers)
    textbook = textbook_cpu_ms(region.count())
    _report(
        runtime=runtime,
        open_ads=workload.count(),
        callers=callers,
        **cost,
        stages=InProcess(workload).stage_costs(),
        textbook_cpu_ms=textbook,
        ratio=cost["cpu_ms"] / textbook,
        lone_ratio=cost["lone_median_ms"] / textbook,
    )


@benchmark.command()
def queries(
    work: Work,
    ads: Ads = _ADS,
    seekers: Seekers = _SEEKERS,
    requests: Annotated[int, Option(min=100, help="Of each kind, over 4 rounds.")] = 4_000,
    callers: Annotated[int, Option(min=1)] = 32,
    trades: Annotated[Path | None, Option(help="A taxonomy, for the model to train with.")] = None,
) -> None:
    """The CPU of a typed query, beside that of a plain request."""
    from muse_loadtest.benchmarks.serving_cost import measure_queries
    from muse_loadtest.benchmarks.typed_queries import typed_queries
    from muse_loadtest.benchmarks.workload import Workload

    workload = Workload.region(work, ads, seekers, trades)
    cost = measure_queries(workload, typed_queries(workload, requests), callers)
    ratio = cost["query_cpu_ms"] / cost["plain_cpu_ms"]
    _report(open_ads=workload.count(), callers=callers, **cost, ratio=ratio)


@benchmark.command()
def http(
    work: Work,
    ads: Ads = _ADS,
    seekers: Seekers = _SEEKERS,
    requests: Annotated[int, Option(min=100, help="Over each, in 4 rounds.")] = 8_000,
    callers: Annotated[int, Option(min=1)] = 32,
) -> None:
    """The CPU of a request as JSON over HTTP, beside that of one over gRPC."""
    from muse_loadtest.benchmarks.http_cost import measure_transports
    from muse_loadtest.benchmarks.workload import Workload

    workload = Workload.region(work, ads, seekers)
    cost = measure_transports(workload, requests, callers)
    ratio = cost["http_cpu_ms"] / cost["grpc_cpu_ms"]
    _report(open_ads=workload.count(), callers=callers, **cost, ratio=ratio)


@benchmark.command()
def search(
    work: Work,
    ads: Ads = _ADS,
    seekers: Seekers = _SEEKERS,
    grow_to: Annotated[
        list[int] | None, Option(min=10, help="Also with this many ads in one shard. Repeatable.")
    ] = None,
) -> None:
    """Recall against time for the scan and HNSW, from which the planner's costs come."""
    from muse_loadtest.benchmarks.stages import InProcess
    from muse_loadtest.benchmarks.workload import Workload

    region = Workload.region(work, ads, seekers)
    workloads = [region, *map(region.grown, grow_to or ())]
    _report(searches=[row for each in workloads for row in InProcess(each).search_costs()])


@benchmark.command()
def batch(
    work: Work,
    ads: Ads = _ADS,
    seekers: Seekers = _SEEKERS,
    ranked: Annotated[int, Option(min=100, help="Seekers in the smaller of two runs.")] = 10_000,
) -> None:
    """The time and memory of `muse recommend`, beside XGBoost's time."""
    from muse_loadtest.benchmarks.batch_cost import measure_batch
    from muse_loadtest.benchmarks.trees import xgboost_cpu_ms
    from muse_loadtest.benchmarks.workload import Workload

    workload = Workload.region(work, ads, seekers)
    cost, trees = measure_batch(workload, ranked), xgboost_cpu_ms(workload.count())
    _report(**cost, xgboost_cpu_ms=trees, ratio=cost["core_ms_a_seeker"] / trees)


@benchmark.command()
def training(
    work: Work,
    ads: Ads = _ADS,
    seekers: Seekers = _SEEKERS,
    workers: Annotated[int, Option(min=1)] = 1,
    paper: Annotated[
        bool, Option("--paper", help="Take the paper's size: 1.2 million seekers, 370,000 ads.")
    ] = False,
) -> None:
    """The time of `muse train`, in all and by stage, and its memory."""
    from muse_loadtest.benchmarks.batch_cost import measure_training
    from muse_loadtest.benchmarks.workload import paper_data, region_data

    data = paper_data(work) if paper else region_data(work, ads, seekers)
    _report(**measure_training(data, workers))


@benchmark.command()
def overload(
    work: Work,
    out: Reports,
    ads: Ads = _ADS,
    seekers: Seekers = _SEEKERS,
    seconds: Annotated[float, Option(min=1, max=3_600, help="Of overload.")] = 12,
    shard_servers: ShardServers = None,
) -> None:
    """What twice its capacity does to a cluster on one core, and the recovery."""
    from muse_jobs.io.files import new_folder
    from muse_loadtest.benchmarks.capacity import measure_overload
    from muse_loadtest.benchmarks.workload import Workload

    with new_folder(out) as draft:
        workload = Workload.region(work, ads, seekers)
        _report(**measure_overload(workload, _shape(shard_servers), seconds, draft))


@benchmark.command()
def country(
    work: Work,
    out: Reports,
    ads: Ads = 1_000_000,
    seekers: Seekers = 2_000_000,
    regions: Annotated[int, Option(min=1, max=100, help="When building.")] = 13,
    requests: Annotated[int, Option(min=100, help="Of each kind, over 4 rounds.")] = 8_000,
    callers: Annotated[int, Option(min=1)] = 32,
    radius_km: Annotated[
        float | None,
        Option(min=0, max=NATIONAL_KM, help="In the search for a rate. Default: the model's."),
    ] = None,
    seconds: Seconds = 15,
) -> None:
    """CPU for each kind of request in a whole country, the highest rate, and memory."""
    from muse_jobs.io.files import new_folder
    from muse_loadtest.benchmarks.country import measure_country
    from muse_loadtest.benchmarks.textbook import textbook_cpu_ms
    from muse_loadtest.benchmarks.workload import Workload

    with new_folder(out) as draft:
        workload = Workload.country(work, ads, seekers, regions)
        figures = measure_country(workload, requests, callers, radius_km, seconds, draft)
        sizes = {"open_ads": workload.count(), "seekers": workload.count("seekers")}
        _report(**sizes, **figures, textbook_cpu_ms=textbook_cpu_ms(min(ads, _ADS)))


@benchmark.command()
def catalogue(
    work: Work,
    ads: Ads = _ADS,
    seekers: Seekers = _SEEKERS,
    seconds: Annotated[float, Option(min=1, max=3_600, help="Of paced writing.")] = 60,
    write_rate: Annotated[float, Option(min=1, help="Ads a second, in batches of 250.")] = 500,
    request_rate: Annotated[float, Option(min=1, help="Recommendations a second.")] = 50,
) -> None:
    """How soon a write is recommended, and a new replica ready."""
    from muse_loadtest.benchmarks.freshness import Load, measure_freshness
    from muse_loadtest.benchmarks.workload import Workload

    workload, load = Workload.region(work, ads, seekers), Load(seconds, write_rate, request_rate)
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        figures = measure_freshness(workload, f"{scratch}/muse.sqlite", load)
    _report(open_ads=workload.count(), **vars(load), **figures)


@benchmark.command()
def learning(
    out: Annotated[
        Path,
        Option(callback=_buildable, help="A folder to create, for learning.png and learning.json."),
    ],
    ads: Annotated[int, Option(min=100, help="Open at one time.")] = 1_000,
    seekers: Annotated[int, Option(min=100, help="By the end. Each visits once a week.")] = 1_300,
    weeks: Annotated[int, Option(min=1, max=520)] = 8,
    drift: Annotated[
        float, Option(min=0, max=1, help="The share of tastes that changes in a week.")
    ] = 0.1,
    seed: Annotated[int, Option(min=0, help="Of the market.")] = 0,
) -> None:
    """Recall over simulated weeks of serving and `muse retrain`, beside frozen models'.

    It starts from ads alone. Recall@10 is the share of the ten open ads that a seeker truly wants
    most that are among the ten recommended. The servers' calendar is moved on day by day.
    """
    from muse_jobs.io.files import new_folder
    from muse_loadtest.benchmarks.learning.loop import run_weeks
    from muse_loadtest.benchmarks.learning.results import plot
    from muse_loadtest.benchmarks.learning.world import Size

    size, results = Size(seekers, ads, weeks, drift, seed), []
    with new_folder(out) as draft, tempfile.TemporaryDirectory(dir=draft) as scratch:
        for week in run_weeks(size, Path(scratch).absolute()):
            echo(week.summary, err=True)
            results.append(week)
        figures = {"simulated": True, "market": asdict(size), "weeks": [*map(asdict, results)]}
        (draft / "learning.json").write_text(json.dumps(figures, indent=1))
        plot(results, draft / "learning.png")
    _report(**figures)


def _shape(shard_servers: int | None) -> list[str]:
    return [f"--shard-servers={shard_servers}"] if shard_servers else []


def _report(**figures: object) -> None:
    echo(json.dumps(json.loads(json.dumps(figures), parse_float=_four_digits)))


def _four_digits(number: str) -> float:
    return float(f"{float(number):.4g}")
