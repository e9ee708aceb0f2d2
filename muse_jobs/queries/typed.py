"""A query's words, each of which is taken by at most one of its parts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from muse_jobs.errors import InvalidInputError
from muse_jobs.features.stems import WORD
from muse_jobs.features.terms import fold

MOST_WORDS = 40
_QUOTES = '"\u00ab\u00bb\u201c\u201d\u201e'


class Word(NamedTuple):
    key: str
    """Folded."""
    start: int
    end: int
    is_quoted: bool


class Part(NamedTuple):
    field: str
    text: str


@dataclass
class Typed:
    text: str
    words: list[Word] = field(init=False)
    parts: list[Part] = field(default_factory=list)
    _taken: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        # Folding letter by letter keeps each word's place in the text.
        letters = [(new, place) for place, old in enumerate(self.text) for new in fold(old)]
        quotes = [place for place, letter in enumerate(self.text) if letter in _QUOTES]
        quoted = list(zip(quotes[::2], quotes[1::2], strict=False))
        self.words = []
        for found in WORD.finditer("".join(letter for letter, _ in letters)):
            start, end = letters[found.start()][1], letters[found.end() - 1][1] + 1
            is_quoted = any(first < start < last for first, last in quoted)
            self.words.append(Word(found[0], start, end, is_quoted))
        if len(self.words) > MOST_WORDS:
            raise InvalidInputError(f"query must have at most {MOST_WORDS} words")

    def key(self, place: int) -> str:
        """Empty if there is no such word, or it is taken."""
        is_free = 0 <= place < len(self.words) and place not in self._taken
        return self.words[place].key if is_free else ""

    def spans(self, longest: int) -> Iterator[tuple[range, str]]:
        """Each run of words that are neither taken nor quoted, with its keys. Longest first."""
        for size in range(min(longest, len(self.words)), 0, -1):
            for start in range(len(self.words) - size + 1):
                span = range(start, start + size)
                if not any(each in self._taken or self.words[each].is_quoted for each in span):
                    yield span, " ".join(self.words[each].key for each in span)

    def within(self, start: int, end: int) -> range:
        """The free words between two characters of the text, unless any is quoted."""
        places = [each for each in self.free if start <= self.words[each].start < end]
        is_plain = places and not any(self.words[each].is_quoted for each in places)
        return range(places[0], places[-1] + 1) if is_plain else range(0)

    def written(self, span: range) -> str:
        return self.text[self.words[span[0]].start : self.words[span[-1]].end]

    def is_capitalised(self, place: int) -> bool:
        return self.text[self.words[place].start].isupper()

    def take(self, span: range, as_field: str | None = None) -> None:
        self._taken.update(span)
        if as_field:
            self.parts.append(Part(as_field, self.written(span)))

    @property
    def free(self) -> list[int]:
        return [place for place in range(len(self.words)) if place not in self._taken]
