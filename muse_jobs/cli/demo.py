"""`muse demo`: the whole flow on a small simulated market, through the commands that users run."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo, secho

from muse_jobs.cli.demo_server import DemoServer
from muse_jobs.cli.extras import require_extras
from muse_jobs.cli.first_day import first_day
from muse_jobs.cli.options import PlacesOption, RuntimeName, RuntimeOption
from muse_jobs.cli.processes import announce, as_typed, child, run_muse
from muse_jobs.client.clients import Client
from muse_jobs.errors import InvalidInputError
from muse_jobs.v1.catalogue_pb2 import StoredSeeker
from muse_jobs.v1.reasons_pb2 import Reasons
from muse_jobs.v1.recommendation_pb2 import Match
from muse_jobs.v1.records_pb2 import Seeker

Row = dict[str, Any]
_EXPLAINED, _STORED = 3, 20


def demo(
    runtime: RuntimeOption = RuntimeName.EMBEDDED,
    out: Annotated[
        Path | None, Option(help="Where to keep the data, model and shards. Default: muse-demo.")
    ] = None,
    seekers: Annotated[int, Option(min=100, help="The size of the simulated market.")] = 20_000,
    ads: Annotated[
        Path | None, Option(help="A table of your own ads, to use in place of a simulated market.")
    ] = None,
    taxonomy: Annotated[Path | None, Option(help="With --ads: as for `muse train`.")] = None,
    places: PlacesOption = None,
    settings: Annotated[Path | None, Option(help="With --ads: as for `muse train`.")] = None,
    query: Annotated[
        list[str] | None, Option(help="With --ads: a query to ask. Default: some common titles.")
    ] = None,
    serve: Annotated[
        bool, Option("--serve", help="Stay up until Ctrl-C, with HTTP and a page to open.")
    ] = False,
    http_port: Annotated[
        int | None,
        Option(min=0, max=65_535, help="With --serve. Default: 8080, or any if that is taken."),
    ] = None,
) -> None:
    """Train, shard, serve and ask, on a simulated market or on your own ads."""
    require_extras("server", "train")
    out = out or _unused(Path("muse-demo"))
    given = {"--taxonomy": taxonomy, "--places": places, "--settings": settings}
    options = [part for flag, path in given.items() if path for part in (flag, path)]
    if not ads and (options or query):
        raise InvalidInputError(f"{options[0] if options else '--query'} needs --ads")
    if http_port is not None and not serve:
        raise InvalidInputError("--http-port needs --serve")
    server = DemoServer(runtime, serve, http_port)
    # If it fails, the steps compile and trace for themselves.
    ahead = "muse_jobs.cli.precompile" if ads else "muse_training.cli.pretrace"
    with child(
        (sys.executable, "-P", "-m", ahead), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ):
        if ads:
            first_day(ads, out, options, query or [], server)
        else:
            _simulated(out, seekers, server)


def _simulated(out: Path, seekers: int, server: DemoServer) -> None:
    import polars as pl

    from muse_jobs.schema.messages import to_message

    data, model, shards = out / "data", out / "model", out / "shards"
    open_ads = data / "open_ads.parquet"
    for step in (
        ("simulate", "--seekers", seekers, "--ads", seekers // 4, "--regions", 4, "--out", data),
        ("train", data, "--out", model),
        ("shard", model, "--ads", open_ads, "--out", shards),
    ):
        announce(*step)
        run_muse(*step)

    described = ["title", "occupation", "skills", "latitude", "wage", "hours"]
    rows = pl.read_parquet(data / "seekers.parquet").drop_nulls(described)[:_STORED].to_dicts()
    profiles = [to_message(Seeker, row) for row in rows]
    with server.serving(model, shards) as address, Client(address) as client:
        answer = client.recommend(
            profiles[0], ad_fields=["*"], include_reasons=True, require_complete=True
        )
        echo(f"Asked the gateway at {address} over gRPC; model {answer.model_id} answered.\n")
        _show(rows[0], answer.matches)
        for rank, match in enumerate(answer.matches[:_EXPLAINED], 1):
            secho(f"Why {rank}, {match.ad.title}:", bold=True)
            for sentence in _in_words(match.reasons):
                echo(f"  {sentence}")
        if server.stays:
            client.upsert_seekers([StoredSeeker(seeker=each) for each in profiles])
            echo(f"\n{len(rows)} simulated seekers are stored, {rows[0]['seeker_id']} among them.")

    seekers_file, matches = data / "seekers.parquet", out / "matches.csv"
    echo("\nThe market is simulated, and the cluster has stopped. To try next:\n")
    for command in (
        ("serve", model, shards, "--port", 50051),
        ("evaluate", model, data, "--out", out / "report"),
        ("recommend", model, "--seekers", seekers_file, "--ads", open_ads, "--out", matches),
    ):
        echo(f"  {as_typed(*command)}")
    echo("\ndocs/api.md shows how to call the server, and docs/data.md how to use your own tables.")


def _unused(folder: Path) -> Path:
    names = (folder.with_name(f"{folder.name}-{number}") for number in range(2, 10_000))
    return next(name for name in (folder, *names) if not name.exists())


def _show(seeker: Row, matches: Sequence[Match]) -> None:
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
    for rank, match in enumerate(matches, 1):
        ad, distance = match.ad, match.reasons.distance
        away = f"{distance.km:.0f} km" if distance.HasField("km") else "?"
        wage = f"{ad.wage:.2f}" if ad.HasField("wage") else "?"
        hours = f"{ad.hours:g}" if ad.HasField("hours") else "?"
        cells = ad.title, "remote" if ad.remote else away, wage, hours, ad.contract, ad.region
        table.add_row(str(rank), *cells)
    Console(markup=False).print(table)


def _in_words(reasons: Reasons) -> Iterator[str]:
    """One caller's wording. It passes over what is unknown."""
    distance, wage, contract = reasons.distance, reasons.wage, reasons.contract
    if distance.remote:
        yield "+ The job is remote."
    elif distance.verdict != Reasons.UNKNOWN:
        away = f"It is {distance.km:.1f} km away, {{}} your {distance.max_km:g} km."
        yield _either(distance.verdict, away.format("within"), away.format("beyond"))
    if wage.verdict != Reasons.UNKNOWN:
        pay = f"It pays {wage.offered:.2f} an hour, {{}} the {wage.wanted:.2f} that you ask."
        yield _either(wage.verdict, pay.format("at least"), pay.format("less than"))
    if contract.verdict != Reasons.UNKNOWN:
        kind = f"The contract is {contract.offered}"
        yield _either(contract.verdict, f"{kind}, as you want.", f"{kind}, not one that you want.")
    for name, items in (("skills", reasons.skills), ("licences", reasons.licences)):
        if items.in_common:
            yield f"+ Of its {name}, you have: {', '.join(items.in_common)}."
        if items.lacking:
            yield f"- Of its {name}, you lack: {', '.join(items.lacking)}."
    shares = sorted(reasons.facet_scores.items(), key=lambda share: -share[1])
    listed = ", ".join(f"{facet} {score:+.2f}" for facet, score in shares)
    yield f"= First-tier score {reasons.first_tier_score:.2f}: {listed}."


def _either(verdict: int, met: str, missed: str) -> str:
    return f"+ {met}" if verdict == Reasons.MET else f"- {missed}"
