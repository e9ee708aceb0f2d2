"""When two spellings are one category: `CDI` and `cdi`, or `La Réunion` and `LAREUNION`.

Records keep their text as written. Whatever compares categories compares their keys.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

CATEGORY_COLUMNS = (
    "occupation",
    "other_occupations",
    "skills",
    "qualification",
    "languages",
    "licences",
    "tags",
    "contract",
    "contracts",
    "region",
    "employer",
    "gender",
)

_SPACING = re.compile(r"[\s\u00ad\u200b-\u200f\u2060\ufeff]")
# Only on Latin and Greek letters. Elsewhere a mark makes another letter: й, が or कि.
_ACCENTS = re.compile(r"(?<=[a-z\u00df-\u02af\u0370-\u03ff])[\u0300-\u036f]+")
# Unicode does not decompose these, but people whose keyboards lack them type the plain forms.
_PLAIN_LETTERS = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ħ": "h", "\u0131": "i"}
)


@lru_cache(maxsize=1 << 16)
def category_key(text: str) -> str:
    """Without capitals, accents or spacing. Signs stay, so `C`, `C#` and `C++` differ."""
    letters = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    plain = _ACCENTS.sub("", _SPACING.sub("", letters).translate(_PLAIN_LETTERS))
    return unicodedata.normalize("NFC", plain) or text  # An empty key would mean unknown.


def category_keys(texts: Iterable[str]) -> set[str]:
    return set(map(category_key, texts))


def first_spellings(texts: Iterable[str]) -> dict[str, str]:
    """By key, in the order given."""
    spellings: dict[str, str] = {}
    for text in texts:
        spellings.setdefault(category_key(text), text)
    return spellings


def usual_spellings(texts: Iterable[str]) -> dict[str, str]:
    """By key: the commonest spelling, whatever the order of the texts."""
    counts = Counter(texts)
    return first_spellings(sorted(counts, key=lambda text: (-counts[text], text)))
