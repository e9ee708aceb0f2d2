"""Drafts wait on disk until the whole feed is read, so that memory does not grow with it."""

import pickle
import sqlite3
from collections.abc import Iterator
from dataclasses import replace

from muse_jobs.schema.columns import ID
from muse_training.datasets.importers.draft import Draft

_RESOLVED = f"""
WITH shared AS (SELECT ad_id FROM ids GROUP BY ad_id HAVING count(DISTINCT spare_id) > 1),
named AS (
    SELECT rowid AS number, updated, CASE
        WHEN spare_id NOT NULL AND (length(ad_id) > {ID.length} OR ad_id IN shared) THEN spare_id
        ELSE ad_id END AS ad_id
    FROM ids
)
SELECT number, ad_id,
    row_number() OVER (PARTITION BY ad_id ORDER BY updated DESC, number DESC) = 1
FROM named ORDER BY min(number) OVER (PARTITION BY ad_id), number
"""


class Spool:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # A private file, which ends with the process.
        self._database.execute("CREATE TABLE ids (ad_id, spare_id, updated)")
        self._database.execute("CREATE TABLE drafts (draft)")

    def add(self, draft: Draft) -> None:
        self._database.execute("INSERT INTO drafts VALUES (?)", [pickle.dumps(draft)])
        ids = draft.ad_id, draft.spare_id, draft.updated
        self._database.execute("INSERT INTO ids VALUES (?, ?, ?)", ids)

    def latest(self) -> Iterator[Draft]:
        """Every draft, but only an ad's latest version has an id.

        Pages overlap while ads are added, and sites reuse ids.
        """
        for number, ad_id, is_latest in self._database.execute(_RESOLVED):
            stored = self._database.execute("SELECT draft FROM drafts WHERE rowid = ?", [number])
            draft = pickle.loads(stored.fetchone()[0])
            if ad_id != draft.ad_id:
                reason = "is too long or shared by different ads, so a hash is used"
                draft.notes.add("ad_id", reason, draft.ad_id)
            if ad_id and not is_latest:
                draft.notes.add("ad", "is repeated, so its latest version is used", ad_id)
                ad_id = None
            yield draft if ad_id == draft.ad_id else replace(draft, ad_id=ad_id)

    def close(self) -> None:
        self._database.close()
