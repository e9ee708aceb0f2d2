"""Learning the words of the ads, for reading queries and for BM25. No seeker's word is kept."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np
import polars as pl

from muse_jobs.features.categories import usual_spellings
from muse_jobs.features.dense import full_time_of
from muse_jobs.features.geography import cosine_of, positions
from muse_jobs.features.stems import stem, term_of
from muse_jobs.index.text_index import TextIndex, Words, searched_fields
from muse_jobs.numeric.arrays import Array
from muse_jobs.places.countries import subdivision_names
from muse_jobs.places.gazetteer import Gazetteer, PlaceKind
from muse_jobs.places.table import lookup_key
from muse_jobs.queries.lexicon import Lexicon, LexiconCard
from muse_jobs.queries.phrases import content_words
from muse_jobs.schema.table import Table
from muse_training.datasets.search.areas import states_of
from muse_training.datasets.search.geonames import positions_of
from muse_training.datasets.search.phrasebook import Phrasebook

_MOST_ADS = 100_000
_MOST_WORDS = 150_000
_MOST_CONTRACTS = 200
_USUAL_LENGTHS = {"title": 4.0, "employer": 2.0, "text": 150.0}
_AT_THE_TOWN_KM = 50


def fit_lexicon(
    frame: pl.DataFrame, labels: Iterable[str], gazetteer: Gazetteer
) -> tuple[Lexicon, dict[str, float]]:
    """Also the mean length of each field that is searched. `labels` are a taxonomy's."""
    whole = Table.from_frame(frame.select("^(contract|full_time|hours|remote)$"))
    frame = frame.select("^(ad_id|title|employer|text|latitude|longitude)$")
    ads = Table.from_frame(frame.sample(_MOST_ADS, seed=0) if len(frame) > _MOST_ADS else frame)
    fields = searched_fields(ads)
    lengths = _mean_lengths(fields)
    index = TextIndex.of(fields, lengths)
    named = [content_words(label) for label in labels]
    heads = [*named, *(content_words(title or "") for title in {*ads.texts("title")})]
    phrasebook = Phrasebook.for_titles(heads)
    in_taxonomy = {word for words in named for word in words}
    named += phrasebook.trades
    heads += phrasebook.trades
    in_labels = {word for words in named for word in words}
    words = sorted(in_labels.union(*(each.distinct for each in fields.values())))

    place_keys = set(gazetteer.table["keys"].explode())
    towns = place_keys.intersection(words)
    firsts = Counter(own[0] for own in heads if own)
    mentions = Counter(word for own in heads for word in own)
    trades = {word for word in firsts if 2 * firsts[word] >= mentions[word]}
    names = _used_as_towns(towns - in_labels - trades, ads, index, gazetteer)
    employer_names = set(filter(None, ads.texts("employer")))
    employers = [*map(content_words, employer_names)]
    brands = {own[0] for own in employers if len(own) == 1}
    in_heads = {*fields["title"].distinct, *fields["employer"].distinct}
    counts = dict(zip(index.terms.tolist(), np.diff(index.impacts.indptr).tolist(), strict=True))
    word = pl.col("word")
    is_used = (pl.col("ads") > 1) | word.is_in(in_labels | (in_heads - towns))
    table = (
        pl.DataFrame(
            [(each, stem(each), counts.get(term_of(each), 0)) for each in words],
            {"word": pl.String, "stem": pl.String, "ads": pl.Int64},
            orient="row",
        )
        .with_columns(
            ordinary=(is_used & ~word.is_in(names)) | word.is_in(brands),
            leads=word.is_in(firsts.keys() - names | brands),
        )
        .with_columns(
            mends=(pl.col("ordinary") | pl.col("leads"))
            & ((pl.col("ads") > 0) | word.is_in(in_taxonomy))
        )
        .sort("ads", "word", descending=[True, False])
        .filter((pl.int_range(pl.len()) < _MOST_WORDS) | word.is_in(in_labels))
    )

    ambiguous = towns - names
    pairs = {pair for own in heads for pair in pairwise(own) if not ambiguous.isdisjoint(pair)}
    pairs |= {(own[0], own[1]) for own in employers if len(own) > 1 and own[0] in towns}
    states = states_of(gazetteer.table.filter(kind=PlaceKind.TOWN))
    areas = {key for state in states for keys in subdivision_names(state).values() for key in keys}
    contracts = usual_spellings(filter(None, whole.texts("contract")))
    card = LexiconCard(
        ads=ads.size,
        contracts=[*contracts.values()][:_MOST_CONTRACTS],
        stated=_stated(whole),
        phrases=frozenset(map(" ".join, pairs)),
        employers=sorted(place_keys & {lookup_key("town", name) for name in employer_names}),
        unmapped_areas=sorted(areas - place_keys),
        has_compounds=phrasebook.has_compounds,
        translations=phrasebook.translations,
    )
    return Lexicon(card, table), lengths


def _mean_lengths(fields: Mapping[str, Words]) -> dict[str, float]:
    """Of the ads that have the field."""
    return {
        name: len(words.ids) / int(np.count_nonzero(np.diff(words.offsets)))
        if len(words.ids)
        else _USUAL_LENGTHS[name]
        for name, words in fields.items()
    }


def _used_as_towns(words: set[str], ads: Table, index: TextIndex, gazetteer: Gazetteer) -> set[str]:
    """Those that are mostly in ads near a town of that name, unlike `sens` or `orange`."""
    places, names = positions_of(ads), set()
    for word in words:
        degrees = [(place.latitude, place.longitude) for place in gazetteer.named(word)]
        homes = positions(*np.array(degrees).reshape(-1, 2).T)
        cosines = places[index.postings(term_of(word))[0]] @ homes.T
        if 2 * (cosines >= cosine_of(_AT_THE_TOWN_KM)).any(axis=1).sum() >= len(cosines):
            names.add(word)
    return names


def _stated(ads: Table) -> list[str]:
    full_time = full_time_of(ads.numbers("full_time"), ads.numbers("hours"))
    known: dict[str, Array] = {"full_time": full_time, "remote": ads.numbers("remote")}
    return [name for name, values in known.items() if not np.isnan(values).all()]
