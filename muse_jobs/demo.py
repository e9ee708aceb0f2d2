"""`muse demo`: the whole flow on a small simulated market, through the commands that users run."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo, secho

from muse_jobs.client import Client
from muse_jobs.options import RuntimeName, RuntimeOption
from muse_jobs.processes import run_muse, serving
from muse_jobs.v1.records_pb2 import Seeker

Row = dict[str, Any]


def demo(
    runtime: RuntimeOption = RuntimeName.EMBEDDED,
    out: Annotated[
        Path | None, Option(help="Where to keep the data, model and shards. Default: muse-demo.")
    ] = None,
    seekers: Annotated[int, Option(min=100, help="The size of the market.")] = 20_000,
) -> None:
    """Simulate a market, train, shard, serve, and ask for one seeker's ads."""
    import polars as pl

    from muse_jobs.tables.messages import to_message

    out = out or _unused(Path("muse-demo"))
    data, model, shards = out / "data", out / "model", out / "shards"
    open_ads = data / "open_ads.parquet"
    for step in (
        ("simulate", "--seekers", seekers, "--ads", seekers // 4, "--regions", 4, "--out", data),
        ("train", data, "--out", model),
        ("shard", model, "--ads", open_ads, "--out", shards),
    ):
        _announce(*step)
        run_muse(*step)

    described = ["title", "occupation", "skills", "latitude", "wage", "hours"]
    seeker = pl.read_parquet(data / "seekers.parquet").drop_nulls(described).row(0, named=True)
    _announce("serve", model, shards, "--runtime", runtime)
    with serving(model, shards, "--runtime", runtime) as (_, address), Client(address) as client:
        answer = client.recommend(to_message(Seeker, seeker))
    echo(f"Asked the gateway at {address} over gRPC; model {answer.model_id} answered.\n")
    ranked = pl.DataFrame({"ad_id": [match.ad_id for match in answer.matches]})
    _show(seeker, ranked.join(pl.read_parquet(open_ads), "ad_id", maintain_order="left").to_dicts())

    seekers_file, matches = data / "seekers.parquet", out / "matches.csv"
    echo("\nThe market is simulated, and the cluster has stopped. To try next:\n")
    for command in (
        ("serve", model, shards, "--port", 50051),
        ("evaluate", model, data, "--out", out / "report"),
        ("recommend", model, "--seekers", seekers_file, "--ads", open_ads, "--out", matches),
    ):
        echo(f"  {_as_typed(*command)}")
    echo("\ndocs/api.md shows how to call the server, and docs/data.md how to use your own tables.")


def _unused(folder: Path) -> Path:
    names = (folder.with_name(f"{folder.name}-{number}") for number in range(2, 10_000))
    return next(name for name in (folder, *names) if not name.exists())


def _as_typed(*arguments: object) -> str:
    beside = Path(".venv/bin/muse")
    return shlex.join(map(str, (beside if beside.exists() else "muse", *arguments)))


def _announce(*arguments: object) -> None:
    secho(f"\n$ {_as_typed(*arguments)}", bold=True)


def _show(seeker: Row, ads: list[Row]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    echo(
        f"Seeker {seeker['seeker_id']}: {seeker['title']}, asks {seeker['wage']:.2f} an hour for "
        f"{seeker['hours']} hours, within {seeker['max_distance_km']:.0f} km, "
        f"on a {' or '.join(seeker['contracts'])} contract"
    )
    table = Table(
        "Rank", "Title", "Distance", "Wage", "Hours", "Contract", "Region", box=box.SIMPLE
    )
    for rank, ad in enumerate(ads, 1):
        wage = "?" if ad["wage"] is None else f"{ad['wage']:.2f}"
        cells = ad["title"], _distance(seeker, ad), wage, ad["hours"] or "?", ad["contract"]
        table.add_row(*map(str, (rank, *cells, ad["region"])))
    Console(markup=False).print(table)


def _distance(seeker: Row, ad: Row) -> str:
    from muse_jobs.features.geography import distance_km, positions

    if ad["remote"] or ad["latitude"] is None:
        return "remote" if ad["remote"] else "?"
    here, there = (positions(row["latitude"], row["longitude"]) for row in (seeker, ad))
    return f"{distance_km(here @ there):.0f} km"
