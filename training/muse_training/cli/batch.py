"""The commands that run a model over files of ads and seekers."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from muse_jobs.cli.option_groups import with_option_groups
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
from muse_jobs.cli.processes import usable_cores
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
    from muse_training.batch.recommend import Job

SeekersFile = Annotated[
    Path, Option("--seekers", help="A table of seekers. Each may have a typed `query`.")
]
AdsFile = Annotated[Path, Option("--ads", help="A table of ads.")]
TableFile = Annotated[Path, Option("--out", help="The .parquet or .csv file to write.")]


def shard(
    model: ModelFolder,
    out: NewFolder,
    ads: Annotated[
        Path | None, Option(help="A table of the ads to index, or a dump made with --only-ads.")
    ] = None,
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
    from muse_jobs.io.files import new_folder, scratch_beside
    from muse_jobs.model.folder import Model
    from muse_jobs.model.reading import reading_for
    from muse_jobs.ranking.rankers import ranker_name
    from muse_training.batch.ads_source import read_ads
    from muse_training.batch.cores import workers_worth_starting
    from muse_training.batch.exposure.demand import add_penalties
    from muse_training.batch.indexing import build_shards, describe_search
    from muse_training.batch.seekers import Seekers
    from muse_training.batch.spilled_ads import SpilledAds
    from muse_training.batch.workers import Pool, Request
    from muse_training.cluster.mapping import mapping
    from muse_training.datasets.open_ads import unexpired

    if spread and not seekers:
        raise InvalidInputError("--spread needs --seekers, whose demand sets the penalties")
    if not seekers and (history or ranker or tier is not None):
        raise InvalidInputError("--history, --tier and --ranker are for --spread and --seekers")
    opened = Model.open(model)
    request = Request(
        opened.folder, ranker_name(opened, tier, ranker), 1, day_asked(at), SearchMethod.EXACT
    )
    with reading_for(opened), new_folder(out) as draft, scratch_beside(draft) as scratch:
        log_offset = read_ads(ads, database, source, spilled := SpilledAds(scratch))
        rows = unexpired(request.at, outline := spilled.outline())
        if log_offset.catalogue_id is None and len(rows) < len(outline):
            expired = outline.join(rows.select("ad_id"), on="ad_id", how="anti")
            write_expired_ads(draft, spilled.whole([expired])[0], len(expired))
        everyone = (
            Seekers.checked(seekers, history, request.at, opened) if seekers and spread else None
        )
        ranked = everyone.count if everyone else 0
        workers = workers_worth_starting(opened, len(rows), ranked, usable_cores())
        with mapping(address, workers) as map_over:
            listing, cards = build_shards(
                opened,
                rows,
                log_offset,
                draft,
                max_ads=max_ads,
                map_over=map_over,
                whole=spilled.whole,
            )
            if everyone:
                pool = Pool.of_shards(request, draft, map_over)
                fitted = add_penalties(draft, pool, everyone, rows, spread)
    for (name, entry), card in zip(listing.shards.items(), cards, strict=True):
        echo(f"{name}: {entry.ads:,} ads, {describe_search(card)}")
    if everyone:
        echo(f"when {request.ranker} ranks, {fitted.description}")


@dataclass(frozen=True)
class JobOptions:
    history: HistoryFolder = None
    settings: SettingsFile = None
    tier: TierOption = None
    ranker: RankerOption = None
    at: OpenOn = None
    search: SearchOption = SearchMethod.AUTO
    device: Annotated[
        Device, Option(help="With cuda, every GPU of this machine or of the cluster ranks.")
    ] = Device.CPU
    address: RayAddress = None

    def open(
        self, model: Path, seekers: Path, ads: Path, out: Path, top: int
    ) -> "AbstractContextManager[Job]":
        """Unless it is given an address, a command starts Ray only to reach several GPUs."""
        from muse_jobs.io.writers import require_writable
        from muse_jobs.model.folder import Model
        from muse_jobs.ranking.rankers import ranker_name
        from muse_training.batch.recommend import open_job, workers_for
        from muse_training.batch.workers import Request
        from muse_training.cluster.session import LOCAL

        opened, gpu = Model.open(model), self.device is Device.CUDA
        name = ranker_name(opened, self.tier, self.ranker)
        request = Request(opened.folder, name, top, day_asked(self.at), self.search)
        address = self.address or (LOCAL if gpu and _local_gpus() != 1 else None)
        workers = workers_for(request, gpu, address, out.resolve().parent, usable_cores())
        require_writable(out, seekers, ads)
        return open_job(opened, workers, request.at, seekers, ads, self.history)


def _local_gpus() -> int:
    import torch

    return torch.cuda.device_count()


@with_option_groups
def recommend(
    model: ModelFolder,
    seekers: SeekersFile,
    ads: AdsFile,
    out: TableFile,
    top: Annotated[int, Option(min=1, max=1_000, help="Ads for each seeker.")] = 10,
    spread: SpreadOption = 0.0,
    keep_copies: Annotated[
        bool, Option("--keep-copies", help="List every copy of an ad that was posted many times.")
    ] = False,
    *,
    options: JobOptions,
) -> None:
    """Write the best ads for every seeker in a file."""
    from muse_jobs.io.writers import table_writer

    answered = 0
    with options.open(model, seekers, ads, out, top) as job, table_writer(out) as write:
        for matches in job.recommend(spread, keep_copies, log=echo):
            write(matches)
            answered += matches["seeker_id"].n_unique()
    total, request = job.seekers.count, job.pool.request
    unanswered = f"; {total - answered:,} have no eligible ad" if answered < total else ""
    unanswered += ", or a query that fits none or is refused" * bool(
        unanswered and job.seekers.have_queries
    )
    echo(f"{out}: the top {top} by {request.ranker} for {answered:,} seekers{unanswered}")


@with_option_groups
def recommend_seekers(
    model: ModelFolder,
    seekers: SeekersFile,
    ads: AdsFile,
    out: TableFile,
    top: Annotated[int, Option(min=1, max=1_000, help="Seekers for each ad.")] = 10,
    *,
    options: JobOptions,
) -> None:
    """Write the best seekers for every ad in a file."""
    from muse_jobs.io.writers import table_writer
    from muse_training.datasets.open_ads import open_on

    with options.open(model, seekers, ads, out, top) as job, table_writer(out) as write:
        write(matches := job.recommend_seekers())
    request = job.pool.request
    total, answered = len(open_on(request.at, job.ads)), matches["ad_id"].n_unique()
    unanswered = f"; {total - answered:,} are no seeker's candidate" if answered < total else ""
    echo(f"{out}: the top {top} by {request.ranker} for {answered:,} ads{unanswered}")
