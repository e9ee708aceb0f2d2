"""Inferring a job's skills before it needs them. Those of ads, never of seekers, go to disk."""

import json
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext, suppress

import polars as pl

from muse_jobs.cli.progress import progress_bar
from muse_jobs.environment import cache_home
from muse_jobs.features.inferred_skills import SkillInference, Skills, text_digest
from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.occupations.coder import OccupationCoder

_TEXTS_PER_BATCH = 64
_WAIT_SECONDS = 30


def infer_for_training(coder: OccupationCoder, dataset: Dataset) -> None:
    if coder.skills:
        active = dataset.seekers.join(dataset.interactions, "seeker_id", how="semi")
        infer_ahead(coder, [dataset.ads], active)


def infer_ahead(
    coder: OccupationCoder,
    ads: Iterable[pl.DataFrame | None],
    seekers: pl.DataFrame | None = None,
    *,
    show_progress: bool = True,
) -> None:
    """Afterwards the coder has the skills of these rows in memory."""
    if (inference := coder.skills) is None:
        return
    of_ads, of_seekers = _unknown(inference, ads), _unknown(inference, [seekers])
    inference.cache_size += len(of_ads) + len(of_seekers)
    inference.remember(stored := _read(inference.matcher_id, list(of_ads)))
    new = [text for digest, text in of_ads.items() if digest not in stored]
    if not (total := len(new) + len(of_seekers)):
        return
    unseen = nullcontext[Callable[[int], None]](lambda done: None)
    with progress_bar("Inferring skills", total) if show_progress else unseen as advance:
        for texts, is_of_ads in ((new, True), (list(of_seekers.values()), False)):
            for start in range(0, len(texts), _TEXTS_PER_BATCH):
                found = inference.infer(texts[start : start + _TEXTS_PER_BATCH])
                if is_of_ads:
                    _write(inference.matcher_id, found)
                advance(len(found))


def _unknown(inference: SkillInference, frames: Iterable[pl.DataFrame | None]) -> dict[int, str]:
    """By digest, the texts of rows with no skills, less those that are in memory."""
    texts: dict[int, str] = {}
    for frame in frames:
        if frame is not None and "text" in frame.columns:
            if "skills" in frame.columns:
                frame = frame.filter(pl.col("skills").list.len().fill_null(0) == 0)
            texts |= {text_digest(text): text for text in frame["text"].unique() if text}
    known = inference.cached(texts)
    return {digest: text for digest, text in texts.items() if digest not in known}


def _read(matcher_id: str, digests: list[int]) -> dict[int, Skills]:
    query = "SELECT digest, skills FROM skills WHERE digest IN (SELECT value FROM json_each(?))"
    if digests:
        with suppress(OSError, sqlite3.Error), _opened(matcher_id) as database:
            rows = database.execute(query, [json.dumps(digests)])
            return {digest: tuple(map(sys.intern, json.loads(each))) for digest, each in rows}
    return {}


def _write(matcher_id: str, found: Mapping[int, Skills]) -> None:
    """A cache that cannot be written, as on a read-only disk, only costs time."""
    rows = [(digest, json.dumps(skills)) for digest, skills in found.items()]
    with suppress(OSError, sqlite3.Error), _opened(matcher_id) as database:
        database.executemany("INSERT OR IGNORE INTO skills VALUES (?, ?)", rows)


@contextmanager
def _opened(matcher_id: str) -> Iterator[sqlite3.Connection]:
    (folder := cache_home() / "inferred").mkdir(parents=True, exist_ok=True)
    path = folder / f"{matcher_id}.sqlite"
    with closing(sqlite3.connect(path, _WAIT_SECONDS)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS skills (digest INTEGER PRIMARY KEY, skills)")
        yield database
