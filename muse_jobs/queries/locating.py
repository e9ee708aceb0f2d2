"""Finding the place in a query, where many towns have the name of a trade or of a common word."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from muse_jobs.errors import InvalidInputError
from muse_jobs.places.gazetteer import Gazetteer, Place, PlaceKind
from muse_jobs.places.table import lookup_key
from muse_jobs.queries.lexicon import Lexicon
from muse_jobs.queries.phrases import ARTICLES, AT, FILLERS, NEAR, NEGATIONS
from muse_jobs.queries.typed import Typed

_LONGEST_NAME, _LONGEST_CORRECTED = 7, 3
_SHORTEST_NAME, _SHORTEST_CORRECTED = 3, 6
_VILLAGE, _TOWN, _CITY, _METROPOLIS = 2_000, 10_000, 100_000, 300_000
_SAINTS = ("saint", "sainte", "st", "ste")
_POSTCODE = re.compile(r"\d{5}|[a-z]{1,2} \d\d? (?:[a-z] )?\d [a-z]{2}")
"""As its words are split."""


class _Mention(NamedTuple):
    span: range
    places: list[Place]
    """The likeliest first."""


def read_place(typed: Typed, gazetteer: Gazetteer, lexicon: Lexicon) -> Place | None:
    """Takes the words that it reads. Raises if a place is clearly meant, and is unknown."""
    mentions: list[_Mention] = []
    for mention in _mentions(typed, gazetteer, lexicon):
        span = _with_preposition(typed, mention.span)
        if typed.key(span.start - 1) in NEGATIONS:  # No filter can leave a town out.
            typed.take(range(span.start - 1, span.stop))
        elif all({*mention.span}.isdisjoint(each.span) for each in mentions):
            mentions.append(mention)
    if not mentions:
        _refuse_unknown(typed, lexicon)
        return None

    def standing(mention: _Mention) -> tuple[bool, bool, int, float]:
        span, (place, *_) = mention
        has_qualifier = any(
            other.span.start == span.stop and _inside(mention, other) for other in mentions
        )
        return has_qualifier, _with_preposition(typed, span) != span, len(span), place.weight

    main = max(mentions, key=standing)
    typed.take(_with_preposition(typed, main.span), "place")
    places = main.places
    for other in (each for each in mentions if each is not main):
        # `Saint-Denis 974` says which town is meant. The `Mason` of `mason Austin` stays a word.
        if inside := _inside(main._replace(places=places), other) or _inside(other, main):
            places = inside
            typed.take(_with_preposition(typed, other.span), "place")
    return places[0]


def _inside(mention: _Mention, other: _Mention) -> list[Place]:
    return [
        place
        for place in mention.places
        if place.kind == PlaceKind.TOWN and any(area.holds(place) for area in other.places)
    ]


def _mentions(typed: Typed, gazetteer: Gazetteer, lexicon: Lexicon) -> Iterator[_Mention]:
    """The surer first."""
    for span, phrase in typed.spans(_LONGEST_NAME):
        places = gazetteer.named(phrase)
        if not places and phrase.isdecimal() and _POSTCODE.fullmatch(phrase):
            # A table with no postcodes may still have the French department.
            areas = gazetteer.named(phrase[: 3 if phrase[:2] in ("97", "98") else 2])
            places = [place for place in areas if place.kind == PlaceKind.AREA]
        code = typed.key(span.stop)
        is_code = code.isalpha() and (code not in FILLERS or typed.is_capitalised(span.stop))
        if in_state := [each for each in places if is_code and each.region == code.upper()]:
            yield _Mention(range(span.start, span.stop + 1), in_state)  # As in `Portland, ME`.
        elif places and _is_meant(typed, span, places[0], lexicon):
            yield _Mention(span, places)
    for span, phrase in typed.spans(_LONGEST_CORRECTED):
        places = gazetteer.nearly_named(phrase) if _may_be_misspelt(phrase, lexicon) else []
        if places and (places[0].ads_near or typed.is_capitalised(span.start)):
            yield _Mention(span, places)


def _may_be_misspelt(phrase: str, lexicon: Lexicon) -> bool:
    words = phrase.split()
    if len(phrase) < _SHORTEST_CORRECTED or words[-1] in FILLERS or lexicon.translated(words):
        return False
    if all(lexicon.knows(word) or word.isdecimal() for word in words):
        return False
    if len(words) == 1:
        return not lexicon.corrected(phrase)
    return words[0] in _SAINTS or words[0] not in lexicon.leading


def _is_meant(typed: Typed, span: range, place: Place, lexicon: Lexicon) -> bool:
    keys = [typed.key(each) for each in span]
    own = [key for key in keys if key not in FILLERS]
    if not own or keys[-1] in FILLERS or (keys[0] in FILLERS and keys[0] not in ARTICLES):
        return False
    is_led = _with_preposition(typed, span) != span
    if own[0].isdecimal():  # `CACES 3` and `Office 365` name no department.
        is_last = span.stop == len(typed.words)
        is_common = f"{typed.key(span.start - 1)} {own[0]}" in lexicon.card.phrases
        return len(own[0]) > 3 or (len(own[0]) > 1 and (is_led or (is_last and not is_common)))
    if lookup_key("town", " ".join(keys)) in lexicon.card.employers:
        return is_led and typed.key(span.start - 1) != "at"
    if len(own) > 1:
        return place.population >= _VILLAGE or is_led or not lexicon.ordinary.issuperset(own)
    return _is_meant_by_one_word(typed, span, place, lexicon, is_led)


def _is_meant_by_one_word(
    typed: Typed, span: range, place: Place, lexicon: Lexicon, is_led: bool
) -> bool:
    """The word may follow an article. `is_led` says that a preposition comes before them."""
    word, following = typed.key(span[-1]), typed.key(span.stop)
    before = [key for each in range(span.start) if (key := typed.key(each)) and key not in FILLERS]
    if is_led and typed.is_capitalised(span[-1]):
        return True
    pairs = [f"{word} {following}", *(f"{last} {word}" for last in before[-1:])]
    if lexicon.translated([word]) or not lexicon.card.phrases.isdisjoint(pairs):
        return False
    if word not in lexicon.ordinary:
        is_likely = place.population >= _VILLAGE or place.ads_near > 0 or not place.population
        return is_led or (len(word) >= _SHORTEST_NAME and is_likely)
    if place.population < _TOWN or (place.kind != PlaceKind.TOWN and not place.ads_near):
        return False
    if word in lexicon.leading and len(span) == 1:
        return (is_led and bool(before)) or place.population >= _METROPOLIS
    # `Sens du contact` is no town, and `Sens cariste` is.
    is_apart = not following or following in lexicon.leading or place.population >= _CITY
    return is_led or bool(before) or len(span) > 1 or is_apart


def _with_preposition(typed: Typed, span: range) -> range:
    """From `near` in `near the Hague`, or else the span itself."""
    start = span.start
    while typed.key(start - 1) in (*ARTICLES, "d", "du", "des", "of", "to", "von"):
        start -= 1
    return range(start - 1, span.stop) if typed.key(start - 1) in AT else span


def _refuse_unknown(typed: Typed, lexicon: Lexicon) -> None:
    """As in `baker near Xyzton`, `boulanger à Xyzville` and `boulanger 99999`."""
    for span, phrase in typed.spans(_LONGEST_NAME):
        words = phrase.split()
        if words[0] in FILLERS or all(map(lexicon.knows, words)):
            continue
        led = _with_preposition(typed, span)
        preposition = typed.key(led.start) if led != span else ""
        is_name = (
            preposition in NEAR
            or (preposition not in ("", "at") and typed.is_capitalised(span.start))
            or (words[0] in _SAINTS and len(words) > 1)
        )
        is_name &= not typed.key(span.stop) and not (len(words) == 1 and lexicon.corrected(phrase))
        is_area = lookup_key("town", phrase) in lexicon.card.unmapped_areas
        if is_name or is_area or _POSTCODE.fullmatch(phrase):
            raise InvalidInputError(
                f"query names the place {typed.written(span)!r}, which is not in the model's table "
                "of places; if it is no place, put it in quotes"
            )
