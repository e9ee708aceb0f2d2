"""`muse retrain`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from muse_jobs.cli.extras import require_extras
from muse_jobs.cli.option_groups import with_option_groups
from muse_jobs.cli.options import DATABASE, MAX_SHARD_ADS
from muse_jobs.cli.retraining import Gates, Learning
from muse_server.cli.admin import Gateway, Timeout


@with_option_groups
def retrain(
    database: Annotated[str, DATABASE],
    *,
    releases: Annotated[
        Path | None,
        Option(
            help="A folder for the new releases, which every server can read under the same path. "
            "Default: `retrained`, beside the shards that were first served."
        ),
    ] = None,
    keep: Annotated[
        int,
        Option(
            min=1,
            help="Remove the releases that it made past this many. The serving one and the one to "
            "roll back to always stay.",
        ),
    ] = 3,
    max_ads: Annotated[int, Option(min=1, help="As for `muse shard`.")] = MAX_SHARD_ADS,
    timeout: Timeout = 600,
    gateway: Gateway,
    learning: Learning,
    gates: Gates,
) -> None:
    """Learn from the catalogue's new events, and roll the model out if it passes.

    It goes on from the serving model's weights and settings, and compares the two on new events of
    some seekers that neither saw. Events that look like a bot's or a broken logger's are left out
    for good. Run it from a timer; it can be killed and run again.

    It exits with 0 after a rollout. Nothing changes if it exits with 3 (a gate failed, or the new
    events are bad), 4 (too little new data) or 5 (another is running).
    """
    require_extras("server", "train")
    from muse_server.retraining.run import Plan, run_retraining

    with gateway.client(timeout) as client:
        run_retraining(Plan(database, releases, keep, learning, gates, max_ads), client, echo)
