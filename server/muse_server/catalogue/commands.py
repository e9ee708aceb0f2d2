"""`muse catalogue`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option, Typer, echo

from muse_jobs.errors import InvalidInputError
from muse_jobs.options import DATABASE_VARIABLE
from muse_jobs.progress import progress_bar

catalogue = Typer(help="Dump, copy or trim a catalogue, live or not.", no_args_is_help=True)

Location = Annotated[
    str,
    Option(
        "--database",
        envvar=DATABASE_VARIABLE,
        show_envvar=True,
        help="The catalogue: a postgresql:// URL or a SQLite file.",
    ),
]


@catalogue.command()
def dump(
    database: Location,
    out: Annotated[Path, Option(help="The folder to create.")],
    only_ads: Annotated[
        bool, Option("--only-ads", help="Just the ads that are not deleted.")
    ] = False,
) -> None:
    """Write a dataset that `muse train` reads, with every event beside it."""
    from muse_jobs.files import new_folder
    from muse_server.catalogue.database import Database
    from muse_server.catalogue.transfer import dump_ads, dump_dataset

    with (
        closing(Database.open(database, create=False)) as source,
        new_folder(out) as draft,
        progress_bar("Dumping"),
    ):
        counts = {"ads": dump_ads(source, draft)} if only_ads else dump_dataset(source, draft)
        if not counts["ads"]:
            raise InvalidInputError(f"{source.name}: the catalogue has no ads")
    echo(f"{source.name}: {', '.join(f'{count:,} {name}' for name, count in counts.items())}")


@catalogue.command()
def copy(
    database: Location,
    to: Annotated[str, Option(help="A new SQLite file, or an empty PostgreSQL database.")],
) -> None:
    """Back up, restore, or move between SQLite and PostgreSQL."""
    from muse_server.catalogue import transfer
    from muse_server.catalogue.database import Database

    with (
        closing(Database.open(database, create=False)) as source,
        closing(Database.open(to)) as target,
        progress_bar("Copying"),
    ):
        transfer.copy(source, target)
    echo(f"{target.name}: a copy of {source.name}")


@catalogue.command()
def trim(
    database: Location,
    keep_days: Annotated[int, Option(min=0, max=36_500, help="Of the log.")] = 30,
) -> None:
    """Forget old writes, and erase the ads that they deleted if no event mentions them."""
    from muse_server.catalogue.ads import AdStore
    from muse_server.catalogue.database import Database, now

    with closing(Database.open(database, create=False)) as opened, progress_bar("Trimming"):
        erased = AdStore(opened).trim(now() - keep_days * 86_400 * 10**6)
    echo(f"{opened.name}: {erased:,} deleted ads erased")
