"""Cutting a text into sentences, and a sentence into the spans that may each name a skill."""

import re
import textwrap

from muse_jobs.text.normalising import folded, normalise

MOST_SENTENCES = 80
"""Of a text. This bounds the work on a long one."""
_MOST_CHARACTERS = 500
_MOST_SPANS = 48
_BETWEEN_SENTENCES = re.compile(r"[\r\n\u2022\u25aa\u25cf]|(?<=\w\w[.!?])\s+(?=[^\sa-z])|\s[.*]\s")
_BETWEEN_SPANS = re.compile(
    r"[,;:()/&]|\s-\s|\s(?:and|or|including|such as|like|as well as|to|with|using|through"
    r"|et|ou|avec|pour|und|oder|sowie|mit|y|con)\s",
    re.IGNORECASE,
)
_DENIAL = re.compile(
    r"(?:\S+\s+){0,3}?(?:no|not|never|\w+n['\u2019]t|aucune?|jamais|pas|keine?|nie|geen|nunca)\s"
    r"(?!only|just|limited|less|fewer|afraid|moins|seulement|que)",
    re.IGNORECASE,
)


def is_denial(sentence: str) -> bool:
    """It starts as in `No experience of Python is needed`, or `I have never driven`."""
    return bool(_DENIAL.match(sentence))


def sentences_of(text: str) -> list[str]:
    """As they are written, once each. A very long one comes in pieces."""
    pieces = (
        piece
        for sentence in _BETWEEN_SENTENCES.split(text)
        for piece in textwrap.wrap(sentence.strip(" \t*-"), _MOST_CHARACTERS)
        if any(map(str.isalpha, piece))
    )
    return list(dict.fromkeys(pieces))[:MOST_SENTENCES]


def spans_of(sentence: str) -> list[str]:
    """The sentence itself, then its clauses and the items of its lists."""
    sentence = normalise(sentence)[: 2 * _MOST_CHARACTERS].lower()
    parts = (part.strip(" .") for part in (sentence, *_BETWEEN_SPANS.split(sentence)))
    spans = dict.fromkeys(part for part in parts if any(map(str.isalpha, part)))
    return list(spans)[:_MOST_SPANS] or [sentence]


def stems_of(text: str) -> list[str]:
    """Folded words, without a plural's ending."""
    return [word.removesuffix("s") if len(word) > 3 else word for word in folded(text).split()]
