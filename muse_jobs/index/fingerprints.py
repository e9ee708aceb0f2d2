"""Telling when two ads are one job: a hash of its facts, and a SimHash of its text."""

import hashlib
import re
from functools import lru_cache

import numpy as np

from muse_jobs.features.categories import category_key
from muse_jobs.features.dense import full_time_of
from muse_jobs.features.stems import PAIRING, stem, tokens
from muse_jobs.features.terms import GENDERS
from muse_jobs.index.text_index import Words
from muse_jobs.numeric.arrays import Array, Integers
from muse_jobs.numeric.kernels import kernel
from muse_jobs.schema.table import Table
from muse_jobs.text.normalising import gendered_forms

FINGERPRINT = np.dtype([("job", "<u8"), ("text", "<u8")])
"""`job` is 0 for an ad that says too little to be anyone's copy."""
MOST_DIFFERING_BITS = 12
"""Of 64. Texts that share nine tenths of their word pairs differ in about 9."""

_FEWEST_WORDS, _FEWEST_WORDS_WITH_EMPLOYER = 20, 8
_AGENCY = re.compile(
    r"\b(?:(?:employment|temp|job) agency|ett|interim|personaldienst\w+|personalservice|recruit\w+"
    r"|recrutement|staffing|travail temporaire|uitzend\w+|zeitarbeit|adecco|manpower|randstad"
    r"|synergie|hays|proman)\b"
)
_REFERENCE = re.compile(r"#\w+|\br[eé]f\b\W{0,3}\w*\d\w*|\b[a-z]{0,8}\d{4,}\w*", re.IGNORECASE)
_BETWEEN_PARTS = re.compile(r"\s[-\u2013\u2014|]\s|[()]")


def fingerprints(ads: Table, texts: Words) -> Array:
    found, lengths = np.zeros(ads.size, FINGERPRINT), np.diff(texts.offsets)
    if not (lengths >= _FEWEST_WORDS_WITH_EMPLOYER).any():
        return found
    found["text"] = _simhashes(texts.terms[texts.ids], texts.offsets, np.uint64(PAIRING))
    numbers = np.stack(
        [
            *(ads.numbers(name).round(3) for name in ("latitude", "longitude", "wage", "hours")),
            full_time_of(ads.numbers("full_time"), ads.numbers("hours")),
            ads.numbers("remote") == 1,
        ],
        axis=1,
    )
    rows = zip(*map(ads.texts, ("title", "employer", "contract", "region")), strict=True)
    for row, (title, poster, contract, region) in enumerate(rows):
        employer = category_key(poster) if poster and not _is_agency(poster) else ""
        if lengths[row] >= (_FEWEST_WORDS_WITH_EMPLOYER if employer else _FEWEST_WORDS):
            # With no coordinates, the one word that differs may be the town.
            area = f"{region} {found['text'][row]}" if np.isnan(numbers[row, 0]) else None
            keys = (category_key(each or "") for each in (contract, area))
            facts = repr((_plain_title(title or ""), employer, *keys, numbers[row].tolist()))
            digest = hashlib.blake2b(facts.encode(), digest_size=8).digest()
            found["job"][row] = int.from_bytes(digest) or 1
    return found


def _is_agency(name: str) -> bool:
    """An agency posts for an employer whom it does not name."""
    return _AGENCY.search(" ".join(tokens(name))) is not None


@lru_cache(maxsize=1 << 16)
def _plain_title(title: str) -> str:
    """Without what one poster adds: genders, a reference, or the agency's name."""
    parts = _BETWEEN_PARTS.split(gendered_forms(_REFERENCE.sub(" ", GENDERS.sub(" ", title)))[0])
    kept = [parts[0], *(part for part in parts[1:] if not _is_agency(part))]
    return " ".join(stem(word) for part in kept for word in tokens(part))


@kernel()
def _simhashes(terms: Array, offsets: Integers, odd: np.uint64) -> Array:
    """Over the pairs of neighbouring words in each row (Charikar, 2002)."""
    hashes, votes = np.zeros(len(offsets) - 1, np.uint64), np.empty(64, np.int64)
    one = np.uint64(1)
    for row in range(len(hashes)):
        votes[:] = 0
        for place in range(offsets[row] + 1, offsets[row + 1]):
            pair = terms[place - 1] * odd + terms[place]
            for bit in range(64):
                votes[bit] += 2 * np.int64((pair >> np.uint64(bit)) & one) - 1
        for bit in range(64):
            if votes[bit] > 0:
                hashes[row] |= one << np.uint64(bit)
    return hashes
