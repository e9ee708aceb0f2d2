"""The commands that run a model over files of ads and seekers."""

from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from muse_jobs.cli.options import (
    MAX_SHARD_ADS,
    DatabaseOption,
    ModelFolder,
    RankerOption,
    SearchOption,
    SettingsFile,
    SourceOption,
    TierOption,
)
from muse_jobs.errors import InvalidInputError
from muse_jobs.index.methods import SearchMethod
from muse_jobs.schema.columns import DEFAULT_SOURCE
from muse_training.cli.options import (
    DAY_FORMATS,
    Device,
    HistoryFolder,
    NewFolder,
    OpenOn,
    RayAddress,
    SpreadOption,
    day_asked,
)

if TYPE_CHECKING:
    from muse_jobs.model.folder import Model
    from muse_training.batch.recommend import Job
    from muse_training.batch.workers import Request

SeekersFile = Annotated[Path, Option("--seekers", help="A table of seekers.")]
AdsFile = Annotated[Path, Option("--ads", help="A table of ads.")]
TableFile = Annotated[Path, Option("--out", help="The .parquet or .csv file to write.")]
DeviceOption = Annotated[
    Device, Option("--device", help="With cuda, one process feeds one GPU, with no Ray.")
]


def shard(
    model: ModelFolder,
    out: NewFolder,
    ads: Annotated[Path | None, Option(help="A table of the ads to index.")] = None,
    source: SourceOption = DEFAULT_SOURCE,
    database: DatabaseOption = None,
    at: Annotated[
        datetime | None,
        Option(
            formats=DAY_FORMATS,
            help="Leave out the ads that closed before this date; `any` keeps all. Default: today.",
        ),
    ] = None,
    max_ads: Annotated[
        int, Option(min=1, help="Split a region with more ads than this into several shards.")
    ] = MAX_SHARD_ADS,
    spread: SpreadOption = 0.0,
    seekers: Annotated[
        Path | None, Option(help="For --spread: the seekers whose demand sets the penalties.")
    ] = None,
    history: HistoryFolder = None,
    settings: SettingsFile = None,
    tier: TierOption = None,
    ranker: RankerOption = None,
    address: RayAddress = None,
) -> None:
    """Index the ads of a file or of a catalogue for serving: one snapshot a region."""
    from muse_jobs.index.snapshot import write_expired_ads
    from muse_jobs.io.files import new_folder
    from muse_jobs.model.folder import Model
    from muse_jobs.model.reading import reading_for
    from muse_training.batch.ads_source import read_ads
    from muse_training.batch.exposure.demand import add_penalties
    from muse_training.batch.indexing import build_shards, describe_search
    from muse_training.batch.seekers import Seekers
    from muse_training.batch.workers import Pool
    from muse_training.cluster.session import ray_session
    from muse_training.datasets.open_ads import unexpired

    if spread and not seekers:
        raise InvalidInputError("--spread needs --seekers, whose demand sets the penalties")
    if not seekers and (history or ranker or tier is not None):
        raise InvalidInputError("--history, --tier and --ranker are for --spread and --seekers")
    opened = Model.open(model)
    request = _request(opened, tier, ranker, 1, at, SearchMethod.EXACT)
    with reading_for(opened), new_folder(out) as draft:
        whole, log_offset = read_ads(ads, database, source)
        rows = unexpired(request.at, whole)
        if log_offset.catalogue_id is None:
            write_expired_ads(draft, whole.join(rows.select("ad_id"), on="ad_id", how="anti"))
        everyone = Seekers.checked(seekers, history, request.at) if seekers and spread else None
        with ray_session(address):
            listing, cards = build_shards(opened, rows, log_offset, draft, max_ads=max_ads)
            if everyone:
                pool = Pool.of_shards(request, draft)
                fitted = add_penalties(draft, pool, everyone, rows, spread)
    for (name, entry), card in zip(listing.shards.items(), cards, strict=True):
        echo(f"{name}: {entry.ads:,} ads, {describe_search(card, entry.ads)}")
    if everyone:
        echo(f"when {request.ranker} ranks, {fitted.description}")


def recommend(
    model: ModelFolder,
    seekers: SeekersFile,
    ads: AdsFile,
    out: TableFile,
    top: Annotated[int, Option(min=1, max=1_000, help="Ads for each seeker.")] = 10,
    spread: SpreadOption = 0.0,
    history: HistoryFolder = None,
    settings: SettingsFile = None,
    tier: TierOption = None,
    ranker: RankerOption = None,
    at: OpenOn = None,
    search: SearchOption = SearchMethod.AUTO,
    device: DeviceOption = Device.CPU,
    address: RayAddress = None,
) -> None:
    """Write the best ads for every seeker in a file."""
    from muse_jobs.io.writers import table_writer
    from muse_jobs.model.folder import Model

    opened, answered = Model.open(model), 0
    request = _request(opened, tier, ranker, top, at, search)
    with (
        _open_job(opened, request, seekers, ads, history, out, device, address) as job,
        table_writer(out) as write,
    ):
        for matches in job.recommend(spread, log=echo):
            write(matches)
            answered += matches["seeker_id"].n_unique()
    total = job.seekers.count
    unanswered = f"; {total - answered:,} have no eligible ad" if answered < total else ""
    echo(f"{out}: the top {top} by {request.ranker} for {answered:,} seekers{unanswered}")


def recommend_seekers(
    model: ModelFolder,
    seekers: SeekersFile,
    ads: AdsFile,
    out: TableFile,
    top: Annotated[int, Option(min=1, max=1_000, help="Seekers for each ad.")] = 10,
    history: HistoryFolder = None,
    settings: SettingsFile = None,
    tier: TierOption = None,
    ranker: RankerOption = None,
    at: OpenOn = None,
    search: SearchOption = SearchMethod.AUTO,
    device: DeviceOption = Device.CPU,
    address: RayAddress = None,
) -> None:
    """Write the best seekers for every ad in a file."""
    from muse_jobs.io.writers import table_writer
    from muse_jobs.model.folder import Model
    from muse_training.datasets.open_ads import open_on

    opened = Model.open(model)
    request = _request(opened, tier, ranker, top, at, search)
    with _open_job(opened, request, seekers, ads, history, out, device, address) as job:
        matches = job.recommend_seekers()
    with table_writer(out) as write:
        write(matches)
    total, answered = len(open_on(request.at, job.ads)), matches["ad_id"].n_unique()
    unanswered = f"; {total - answered:,} are no seeker's candidate" if answered < total else ""
    echo(f"{out}: the top {top} by {request.ranker} for {answered:,} ads{unanswered}")


def _request(
    model: "Model",
    tier: int | None,
    ranker: str | None,
    top: int,
    at: datetime | None,
    search: SearchMethod,
) -> "Request":
    from muse_jobs.ranking.rankers import ranker_name
    from muse_training.batch.workers import Request

    name = ranker_name(model, tier, ranker)
    return Request(model.folder, name, top, day_asked(at), search)


def _open_job(
    model: "Model",
    request: "Request",
    seekers: Path,
    ads: Path,
    history: Path | None,
    out: Path,
    device: Device,
    address: str | None,
) -> "AbstractContextManager[Job]":
    """On the CPU a command always uses Ray, to work on every core."""
    from muse_jobs.io.writers import require_writable
    from muse_training.batch.recommend import open_job, workers_for
    from muse_training.cluster.session import LOCAL

    gpu = device is Device.CUDA
    workers = workers_for(request, gpu, address if gpu else address or LOCAL, out.resolve().parent)
    require_writable(out, seekers, ads)
    return open_job(model, workers, request.at, seekers, ads, history)
