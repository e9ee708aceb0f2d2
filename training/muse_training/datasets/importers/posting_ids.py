"""A posting's id, which depends on that posting alone and so is the same in every import."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from muse_jobs.features.categories import category_key
from muse_training.datasets.importers.draft import Notes
from muse_training.datasets.importers.linked_data import name_of, one
from muse_training.datasets.importers.values import Node, items_of, text_of

_GLOBAL = re.compile(r"https?://|urn:|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$", re.IGNORECASE)
_HOST = re.compile(r"https?://(?:www\.)?([^/?#]+)", re.IGNORECASE)


class Identity(NamedTuple):
    ad_id: str
    spare_id: str
    site: str | None


def identity_of(
    posting: Node, employer: str | None, content: Sequence[object], notes: Notes
) -> Identity:
    """An employer's own number gets the employer's name before it, as in `northmill:1042`."""
    link = notes.read("ad_id", _plain_text, posting.get("url"))
    site = found[1].lower() if (found := _HOST.match(link or "")) else None
    given = next(iter(items_of(posting.get("identifier"))), None)
    # A PropertyValue's `name` is the issuer's, so it never stands in for the `value`.
    number = notes.read(
        "ad_id", _plain_text, given.get("value") if isinstance(given, dict) else given
    )
    issuer = notes.read("ad_id", name_of, given) if isinstance(given, dict) else None
    # An identifier or a link alone may belong to the employer, and not to the ad.
    spare_id = _digest([number, link] if number and link else [number, link, employer, *content])
    if not (own := number or link):
        return Identity(spare_id, spare_id, site)
    scope = employer or "@".join(filter(None, (issuer, site)))
    if not scope and "hiringOrganization" in posting:  # Some employer, whose name is withheld.
        scope = _digest(content)[:8]
    is_local = scope and not _GLOBAL.match(own)
    return Identity(f"{category_key(scope)}:{own}" if is_local else own, spare_id, site)


def _plain_text(value: Any) -> str | None:
    value = one(value)
    return text_of(value.get("@id") if isinstance(value, dict) else value)


def _digest(parts: Sequence[object]) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
