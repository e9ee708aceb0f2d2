"""Taking a query apart into its conditions, its place and its other words."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from muse_jobs.places.gazetteer import Gazetteer, Place
from muse_jobs.queries.conditions import Conditions, read_conditions
from muse_jobs.queries.lexicon import Lexicon
from muse_jobs.queries.locating import read_place
from muse_jobs.queries.phrases import FILLERS
from muse_jobs.queries.typed import Part, Typed


@dataclass(frozen=True)
class Parsed:
    conditions: Conditions
    place: Place | None
    parts: list[Part]
    words: list[str]
    """The others, folded, less those that say nothing."""
    written: str
    """The same as they were typed, with the small words between them."""
    corrections: dict[str, str]
    corrected: str
    translated: str | None
    """In the ads' language, if it has a trade in another."""
    is_quoted: bool
    is_general: bool
    """It has words, and none of them asks for anything."""

    @property
    def spellings(self) -> list[str]:
        """What the title matcher is asked."""
        if self.is_quoted:
            return []
        return [self.translated] if self.translated else [*{self.written: 0, self.corrected: 0}]


def parse(text: str, lexicon: Lexicon, gazetteer: Gazetteer, idioms: Collection[str]) -> Parsed:
    typed = Typed(text)
    conditions = read_conditions(typed, lexicon.card, idioms)
    place = read_place(typed, gazetteer, lexicon)
    content = _content(typed)
    words = [typed.key(each) for each in content]
    plain = [typed.key(each) for each in content if not typed.words[each].is_quoted]
    translated = lexicon.translated(plain)
    unknown = (
        ()
        if translated
        else (word for word in plain if not (lexicon.knows(word) or lexicon.compounds(word)))
    )
    corrections = {word: near for word in unknown if (near := lexicon.corrected(word))}
    return Parsed(
        conditions=conditions,
        place=place,
        parts=typed.parts,
        words=words,
        written=_written(typed, content, {}),
        corrections=corrections,
        corrected=_written(typed, content, corrections),
        translated=translated,
        is_quoted=not plain,
        is_general=bool(typed.words) and not (words or conditions.wishes),
    )


def _content(typed: Typed) -> list[int]:
    """The free words that say something. The `D` of `permis D` does, unlike that of `d'un`."""

    def is_a_letter(place: int) -> bool:
        word = typed.words[place]
        stands_alone = word.end - word.start == 1 and typed.text[word.end : word.end + 1] in " ,"
        return stands_alone and bool(typed.key(place - 1)) and typed.text[word.start] in "ADL"

    return [
        place
        for place in typed.free
        if typed.key(place) not in FILLERS or typed.words[place].is_quoted or is_a_letter(place)
    ]


def _written(typed: Typed, content: list[int], corrections: Mapping[str, str]) -> str:
    pieces, end = [], None
    for place in (each for each in typed.free if content and content[0] <= each <= content[-1]):
        word = typed.words[place]
        follows = end is not None and typed.key(place - 1)
        pieces.append(typed.text[end : word.start] if follows else " ")
        pieces.append(corrections.get(word.key) or typed.text[word.start : word.end])
        end = word.end
    return "".join(pieces).strip()
