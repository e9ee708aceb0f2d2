"""From a query and a seeker to the row, the filter and the keywords of one search."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

from muse_jobs.errors import InvalidInputError
from muse_jobs.features.categories import category_key
from muse_jobs.features.stems import is_suffix, stem, term_of, term_of_pair
from muse_jobs.index.keywords import Keyword, Keywords
from muse_jobs.index.query import QueryFilter
from muse_jobs.model.folder import LEXICON_FOLDER, Model
from muse_jobs.occupations.coder import TITLE_IS_CODED, OccupationCoder
from muse_jobs.occupations.matcher import Candidate
from muse_jobs.places.gazetteer import Place
from muse_jobs.queries.lexicon import Lexicon
from muse_jobs.queries.parsing import Parsed, parse
from muse_jobs.queries.phrases import content_words
from muse_jobs.queries.trades import Trade, read_trades
from muse_jobs.queries.typed import Part
from muse_jobs.schema.columns import QUERY
from muse_jobs.schema.table import Table

DEFAULT_RADIUS_KM = 30.0
_NEED_OF_AN_UNKNOWN_WORD = 0.25
"""Of the other words' need. No training ad had it, so it is more often chatter than a demand."""
_WISH = 0.5


class Asked(NamedTuple):
    text: str
    seeker: Mapping[str, Any] = {}
    filters: QueryFilter = QueryFilter()
    """Whatever these set, the query does not."""


class Understood(NamedTuple):
    """The `Understood` message of the contract, which documents each field."""

    occupation: Candidate | None
    place: Place | None
    radius_km: float | None
    filters: QueryFilter
    words: str
    parts: list[Part]


class Reading(NamedTuple):
    row: dict[str, Any]
    filters: QueryFilter
    keywords: Keywords
    understood: Understood


@dataclass(frozen=True)
class QueryReader:
    model: Model
    coder: OccupationCoder

    @cached_property
    def lexicon(self) -> Lexicon:
        self.model.require_search("answer a query")
        return Lexicon.read(self.model.served.folder / LEXICON_FOLDER)

    def read(self, queries: Sequence[Asked]) -> list[Reading | InvalidInputError]:
        """Several at once take less time each. A query that is refused has its error."""
        lexicon, matcher = self.lexicon, self.coder.matcher
        idioms, parsed = matcher.cleaner.idioms if matcher else (), list[Any]()
        for query in queries:
            try:
                parsed.append(parse(query.text, lexicon, self.model.gazetteer(), idioms))
            except InvalidInputError as error:
                parsed.append(error)
        spellings = [each.spellings if isinstance(each, Parsed) else [] for each in parsed]
        trades = read_trades(spellings, matcher) if matcher else [None] * len(queries)
        return [
            self._reading(query, own, trade) if isinstance(own, Parsed) else own
            for query, own, trade in zip(queries, parsed, trades, strict=True)
        ]

    def read_table(self, seekers: Table) -> tuple[Table, list[QueryFilter], list[Keywords | None]]:
        """A query that would be refused finds nothing, so that one seeker's cannot end a job."""
        columns = seekers.columns.items()
        rows = [{name: values[row] for name, values in columns} for row in range(seekers.size)]
        asked = {n: Asked(row[QUERY.name], row) for n, row in enumerate(rows) if row[QUERY.name]}
        filters, keywords = [QueryFilter()] * len(rows), list[Keywords | None]([None] * len(rows))
        for number, reading in zip(asked, self.read([*asked.values()]), strict=True):
            if isinstance(reading, Reading):
                rows[number], filters[number], keywords[number], _ = reading
            else:
                keywords[number] = Keywords()
        return Table.from_rows(rows), filters, keywords

    def _reading(self, asked: Asked, parsed: Parsed, trade: Trade | None) -> Reading:
        given, place = asked.filters, parsed.place
        if trade is None and parsed.translated:
            trade = Trade(parsed.translated, [], [parsed.translated], is_named=True)
        if trade and trade.text == parsed.written:  # `waiter` is no slip for `water`.
            parsed = replace(parsed, corrections={}, corrected=parsed.written)
        keywords = self._keywords(parsed, trade)
        if parsed.is_general and asked.seeker:  # As in `jobs near me`.
            keywords = keywords.model_copy(update={"restricts": False})
        if trade and trade.is_named and (given.occupations or given.occupation_groups):
            trade, keywords = None, keywords.model_copy(update={"restricts": False})

        conditions = parsed.conditions.filters.items()
        read = {name: value for name, value in conditions if getattr(given, name) in (None, ())}
        if place and given.max_distance_km is None and not given.regions:
            read.setdefault("max_distance_km", place.radius_km or DEFAULT_RADIUS_KM)
        row, filters = _searching_row(asked.seeker, parsed, trade), replace(given, **read)
        has_place = row.get("latitude") is not None
        understood = Understood(
            occupation=trade.occupations[0] if trade and trade.occupations else None,
            place=place,
            radius_km=filters.radius_km(self.model.card.radius_km) if has_place else None,
            filters=replace(QueryFilter(**read), max_distance_km=None),
            words=" ".join(filter(None, [parsed.corrected, *parsed.conditions.wishes])),
            parts=parsed.parts,
        )
        return Reading(row, filters, keywords, understood)

    def _keywords(self, parsed: Parsed, trade: Trade | None) -> Keywords:
        words, wishes = parsed.words, parsed.conditions.wishes
        if not words:
            words, wishes = wishes, []
        wished = (Keyword((term_of(word),), _WISH * self.lexicon.idf(word), 0) for word in wishes)
        occupations, synonyms = (trade.occupations, trade.synonyms) if trade else ([], [])
        phrases = {tuple(content_words(own)) for own in synonyms}
        if not occupations:
            phrases -= {tuple(parsed.corrections.get(word, word) for word in words)}
        return Keywords(
            typed=(*self._weighed(words, parsed.corrections), *wished),
            synonyms=tuple(tuple(self._weighed(each, {})) for each in sorted(phrases) if each),
            occupations={
                category_key(each.occupation): each.confidence / occupations[0].confidence
                for each in occupations
            },
            names_a_trade=bool(trade and trade.is_named),
            restricts=bool(words) or not parsed.parts,
            prefers_near=parsed.place is not None and parsed.place.radius_km is None,
        )

    def _weighed(self, words: Sequence[str], corrections: Mapping[str, str]) -> Iterator[Keyword]:
        lexicon = self.lexicon
        mended = (corrections.get(word, word) for word in words)
        usual = fmean([lexicon.idf(word) for word in mended if lexicon.knows(word)] or [1])
        for word in {stem(word): word for word in words}.values():
            meant = corrections.get(word, word)
            spellings, weight = (
                dict.fromkeys((word, meant, *lexicon.compounds(meant))),
                lexicon.idf(meant),
            )
            need = weight if lexicon.knows(meant) else usual * _NEED_OF_AN_UNKNOWN_WORD
            yield Keyword(tuple(map(term_of, spellings)), weight, need)
        for first, second in pairwise(words):
            if is_suffix(second):
                yield Keyword((term_of_pair(first, second),), lexicon.idf(first), 0)


def _searching_row(
    seeker: Mapping[str, Any], parsed: Parsed, trade: Trade | None
) -> dict[str, Any]:
    """A trade that the query names replaces the seeker's own. Other words leave it be."""
    row = dict(seeker)
    if place := parsed.place:
        row |= {"latitude": place.latitude, "longitude": place.longitude}
    if trade and trade.is_named:
        codes = [each.occupation for each in trade.occupations]
        row |= {"title": trade.synonyms[0], "occupation": next(iter(codes), None)}
        row["other_occupations"] = codes[1:]
    elif parsed.corrected and not (row.get("title") or row.get("occupation")):
        row["title"] = " ".join(dict.fromkeys((parsed.written, parsed.corrected)))
    else:
        return row
    return row | {TITLE_IS_CODED: True}
