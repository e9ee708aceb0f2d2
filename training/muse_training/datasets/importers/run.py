"""An import, from its files to its table and report."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_training.datasets.importers.locating import Locator
from muse_training.datasets.importers.places import Places
from muse_training.datasets.importers.report import Report, field_counts, problem_counts
from muse_training.datasets.importers.table import Format, latest_of_each, read_drafts, tabulate
from muse_training.datasets.importers.wages import WageRules


def import_ads(
    source: Format,
    files: Sequence[Path],
    places: Path | None = None,
    *,
    currency: str | None = None,
    full_time_hours: float | None = None,
    wage_range: tuple[float, float] | None = None,
) -> tuple[pl.DataFrame, Report]:
    gazetteer = Places.read(places) if places else None
    found, files_without_ads = [], []
    with progress_bar("Importing ads", len(files) + 1) as advance:
        for path in files:
            drafts = read_drafts(path, source)
            found += drafts
            files_without_ads += [] if drafts else [str(path)]
            advance(1)
        if not (kept := latest_of_each(found)):
            reason = f"none in {files[0]}"
            if found:
                first = found[0].notes
                reason = f"{first.path}, ad {first.row} {first.problems[0].rule}"
            raise InvalidInputError(f"found no ads in this format: {reason}")
        pays = [draft.pay for draft in kept if draft.pay]
        hours = full_time_hours or source.FULL_TIME_HOURS
        rules = WageRules.fitted(pays, hours, currency, wage_range)
        ads = tabulate(kept, rules, Locator.fitted(gazetteer, kept))
    return ads, Report(
        records=len(found),
        ads=len(ads),
        currency=rules.currency,
        fields=field_counts(ads, kept),
        problems=problem_counts(kept, found),
        files_without_ads=files_without_ads,
    )
