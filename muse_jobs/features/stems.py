"""Words as the text index holds them: folded, without plural or feminine endings, and hashed.

An ad's language is unknown, so these few rules stand in for a stemmer of one language. A rule
that is wrong for a word is harmless if it is wrong in the same way for the ad and the query.
Shards store the hashes, so a change here needs a new format.
"""

import hashlib
import re
from functools import lru_cache

from muse_jobs.features.terms import fold

WORD = re.compile(r"[^\W\d_]+[+#]{0,2}|\d+")
"""`CACES3` is two words, and `C++` is not `C`."""
PAIRING = 0x9E3779B97F4A7C15
"""Odd, so that a pair's hash depends on the order of its words."""
_SHORTEST_STEM = 4
_ENDINGS = [
    (re.compile(f"(?:{ending})$"), replacement)
    for ending, replacement in (
        ("(?<!e)aux", "al"),
        ("ies", "y"),
        ("(?<!s)s|(?<=u)x", ""),
        ("euse", "eur"),
        ("trice", "teur"),
        (r"(?:(?<=er)|(?<=nt)|(?<=st)|(?<=ur)|(?<=or)|(?<=ch)|(?<=zt))in(?:nen)?", ""),
        (r"(?<=n)ne|(?<=l)le|(?<=f)fe|(?<=t)te", ""),
        ("ive", "if"),
        ("[aeo]e?", ""),
    )
]


def tokens(text: str) -> list[str]:
    return WORD.findall(fold(text))


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    for ending, replacement in _ENDINGS:
        if len(shorter := ending.sub(replacement, word)) >= _SHORTEST_STEM:
            word = shorter
    return word


@lru_cache(maxsize=1 << 16)
def term_of(word: str) -> int:
    return int.from_bytes(hashlib.blake2b(stem(word).encode(), digest_size=8).digest())


def is_suffix(word: str) -> bool:
    """Whether it means little without the word before, as in `CACES 3` or `permis B`."""
    return len(word) == 1 or (len(word) == 2 and word.isdecimal())


def term_of_pair(first: str, second: str) -> int:
    return (term_of(first) * PAIRING + term_of(second)) % 2**64
