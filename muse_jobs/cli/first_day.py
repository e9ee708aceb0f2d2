"""`muse demo --ads`: a service's first day, from one file of ads to answers to typed queries."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from typer import echo, secho

from muse_jobs.cli.demo_server import DemoServer
from muse_jobs.cli.processes import announce, as_typed, run_muse
from muse_jobs.client.clients import Client
from muse_jobs.errors import InvalidInputError
from muse_jobs.v1.recommendation_pb2 import RecommendResponse
from muse_jobs.v1.records_pb2 import Seeker

_QUERIES, _MATCHES = 3, 5
_SECONDS = 60
_SEEKER_ID = "demo"


def first_day(
    ads: Path, out: Path, options: Sequence[object], queries: Sequence[str], server: DemoServer
) -> None:
    """`options` are for `muse train`."""
    model, shards = out / "model", out / "shards"
    announce(*(training := ("train", ads, *options, "--out", model)))
    run_muse(*training)
    day, examples = _look_at(ads, model)
    at = ("--at", day) if day else ()
    if day:
        echo(f"\nNone of the ads is open today, so the demo takes the day to be {day}.")
    announce(*(sharding := ("shard", model, "--ads", ads, *at, "--out", shards)))
    run_muse(*sharding)

    with server.serving(model, shards, *at) as address, Client(address, timeout=_SECONDS) as client:
        for query in queries or examples:
            secho(f"\nclient.recommend(query={query!r})", bold=True)
            try:
                answer = client.recommend(
                    query=query, page_size=_MATCHES, ad_fields=["*"], include_reasons=True
                )
            except InvalidInputError as error:
                echo(f"Refused: {error}")
            else:
                _show(answer)
        if server.stays:
            client.upsert_seekers([Seeker(seeker_id=_SEEKER_ID)])
            echo(f"\nTo apply to ads on the page, give the stored seeker's id {_SEEKER_ID}.")
    echo("\nThe cluster has stopped. To start it again:\n")
    echo(f"  {as_typed('serve', model, shards, *at, '--port', 50051)}")
    echo("\ndocs/api.md shows how to call it.")


def _look_at(path: Path, folder: Path) -> tuple[date | None, list[str]]:
    """A day on which some ad is open, unless today is one, and queries for the commonest titles."""
    import numpy as np
    import polars as pl

    from muse_jobs.features.geography import positions
    from muse_jobs.io.tables.reading import read_table
    from muse_jobs.model.folder import Model
    from muse_jobs.model.reading import reading_for
    from muse_jobs.occupations.cleaning import Cleaner
    from muse_jobs.places.frames import located
    from muse_jobs.places.gazetteer import PlaceKind
    from muse_jobs.schema.columns import ADS

    with reading_for(model := Model.open(folder)):
        ads = located(read_table(path, ADS), model.gazetteer)
    opens, closes = (
        pl.coalesce(pl.col(f"^{name}$"), bound)
        for name, bound in (("opens", date.min), ("closes", date.max))
    )
    ads, day = ads.with_columns(opens=opens, closes=closes), None
    if ads.filter(pl.lit(date.today()).is_between("opens", "closes")).is_empty():
        day = ads["opens"].max() if ads["opens"].max() != date.min else ads["closes"].min()
    assert day is None or isinstance(day, date)
    ads = ads.filter(pl.lit(day or date.today()).is_between("opens", "closes"))
    if "title" not in ads.columns:
        return day, []

    clean, examples = Cleaner(spellings={}, as_typed=True), []
    towns = model.gazetteer().table.filter(kind=PlaceKind.TOWN)
    titles = ads["title"].drop_nulls().value_counts().sort("count", "title", descending=True)
    for title in titles["title"][:_QUERIES]:
        ad, query = ads.filter(title=title).row(0, named=True), clean(title)
        if ad.get("latitude") is not None and len(towns):
            there = positions(*np.array([[ad["latitude"]], [ad["longitude"]]]))[0]
            nearness = positions(*np.asarray(towns["latitude", "longitude"]).T) @ there
            query += f" {towns['name'][int(nearness.argmax())]}"
        examples.append(query)
    return day, examples


def _show(answer: RecommendResponse) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from muse_jobs.io.report_page import printable

    understood = answer.understood
    read = {
        "words": understood.words,
        "occupation": understood.occupation.label,
        "place": understood.place.name,
        "radius": understood.HasField("radius_km") and f"{understood.radius_km:g} km",
        **MessageToDict(understood.filter, preserving_proto_field_name=True),
    }
    listed = "; ".join(f"{name} {value}" for name, value in read.items() if value)
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(f"Understood: {printable(listed) or 'nothing'}")
    if not answer.matches:
        farther = f" The nearest is {answer.nearest_km:g} km away."
        echo(f"No ad fits.{farther * answer.HasField('nearest_km')}")
        return
    table = Table("Rank", "Title", "Employer", "Distance", "Contract", "Copies", box=box.SIMPLE)
    for rank, match in enumerate(answer.matches, 1):
        ad, distance = match.ad, match.reasons.distance
        away = "remote" if ad.remote else f"{distance.km:.0f} km" * distance.HasField("km")
        cells = ad.title, ad.employer, away, ad.contract, str(match.copies or "")
        table.add_row(str(rank), *map(printable, cells))
    console.print(table)
