"""`muse catalogue`."""

import json
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option, Typer, echo

from muse_jobs.cli.options import DATABASE, JsonOption, SettingsFile, SourceOption
from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_jobs.schema.columns import DEFAULT_SOURCE
from muse_server.options import OpenDays

catalogue = Typer(help="Sync, dump, copy or trim a catalogue, live or not.", no_args_is_help=True)

Location = Annotated[str, DATABASE]


@catalogue.command()
def sync(
    database: Location,
    ads: Annotated[Path, Option(help="A table of all of the source's ads.")],
    source: SourceOption = DEFAULT_SOURCE,
    settings: SettingsFile = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Count, and write nothing.")] = False,
    force: Annotated[
        bool, Option("--force", help="Go on even if under half as many ads would be open.")
    ] = False,
    create: Annotated[
        bool, Option("--create", help="Start a new catalogue if there is none.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Make one source's ads equal to a file, by adding, updating and closing."""
    from muse_jobs.index.log_offset import LogOffset
    from muse_server.catalogue.copying import as_if_migrated
    from muse_server.catalogue.database import Database
    from muse_server.catalogue.sync import apply, compare, describe, require_plausible
    from muse_server.cluster.ads_file import read_ads

    with ExitStack() as stack:
        target = stack.enter_context(closing(Database(database)))
        if not (target.revision() or create):
            raise InvalidInputError(
                f"{target.name}: there is no catalogue here; check --database, or add --create"
            )
        if dry_run:
            target = stack.enter_context(as_if_migrated(target))
        if target.revision():
            target.prepare(create=False)
        with progress_bar("Reading"):
            file = read_ads(target, ads, source)
            log_offset = LogOffset.of_file(file, ads, source)
        target.prepare(create=True)
        with nullcontext() if dry_run else target.sync_lock():
            with progress_bar("Comparing"):
                found = compare(target, source, file)
            if not force:
                require_plausible(found, ads, source, "add --force")
            if not dry_run:
                with progress_bar("Writing", found.writes) as advance:
                    apply(target, log_offset, file, found, advance)
    if as_json:
        echo(json.dumps({"source": source, **found.counts, "dry_run": dry_run}))
    else:
        echo(f"source {source}{', as a dry run' * dry_run}: {describe(found.counts)}")
    if found.skipped:
        echo(
            f"warning: {found.skipped:,} of the file's ads were skipped: they belong to another "
            "source, or were written or deleted through the API",
            err=True,
        )


@catalogue.command()
def dump(
    database: Location,
    out: Annotated[Path, Option(help="The folder to create.")],
    only_ads: Annotated[
        bool, Option("--only-ads", help="Just the ads that are not deleted.")
    ] = False,
    open_days: OpenDays = None,
) -> None:
    """Write a dataset that `muse train` reads, with seekers and ads as they stood at each event."""
    from muse_jobs.io.files import new_folder
    from muse_server.catalogue.database import Database
    from muse_server.catalogue.dumping import dump_ads, dump_dataset
    from muse_server.catalogue.sync import describe
    from muse_server.cluster.releases import OPEN_DAYS
    from muse_server.cluster.rollout_store import RolloutStore

    with (
        closing(Database.open(database, create=False)) as source,
        new_folder(out) as draft,
        progress_bar("Dumping"),
    ):
        active = RolloutStore(source).read().active
        days = (active.open_days if active else OPEN_DAYS) if open_days is None else open_days
        if only_ads:
            counts = {"ads": dump_ads(source, draft, days)}
        else:
            counts = dump_dataset(source, draft, days)
        for path in (draft, *draft.iterdir()):
            path.chmod(path.stat().st_mode & 0o700)
        if not counts["ads"]:
            raise InvalidInputError(f"{source.name}: the catalogue has no ads")
    echo(f"{source.name}: {describe(counts)}")


@catalogue.command()
def copy(
    database: Location,
    to: Annotated[str, Option(help="A new SQLite file, or an empty PostgreSQL database.")],
) -> None:
    """Back up, restore, or move between SQLite and PostgreSQL."""
    from muse_server.catalogue import copying
    from muse_server.catalogue.database import Database

    with (
        closing(Database(database)) as source,
        closing(Database(to)) as target,
        progress_bar("Copying"),
    ):
        copying.copy(source, target)
    echo(f"{target.name}: a copy of {source.name}")


@catalogue.command()
def trim(
    database: Location,
    keep_days: Annotated[
        int, Option(min=0, max=36_500, help="Of the log, and of earlier versions.")
    ] = 30,
) -> None:
    """Forget old writes, and erase the deleted ads and earlier versions that no event needs."""
    from muse_server.catalogue.ads import AdStore
    from muse_server.catalogue.database import Database, now
    from muse_server.catalogue.versions import AD_VERSIONS, SEEKER_VERSIONS

    before = now() - keep_days * 86_400 * 10**6
    with closing(Database.open(database, create=False)) as opened, progress_bar("Trimming"):
        versions = sum(each.trim(opened, before) for each in (SEEKER_VERSIONS, AD_VERSIONS))
        erased = AdStore(opened).trim(before)
    echo(f"{opened.name}: {erased:,} deleted ads erased, and {versions:,} earlier versions")
