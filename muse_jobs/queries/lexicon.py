"""What a model knows of words: how rare each is in ads, and which name towns or trades."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Self

import polars as pl
from pydantic import BaseModel
from rapidfuzz import process
from rapidfuzz.distance import OSA

from muse_jobs.features.stems import stem

_CARD, _WORDS = "lexicon.json", "words.parquet"
_LONGEST_TRADE = 3
_SHORTEST_ELEMENT, _MOST_COMPOUNDS = 4, 8
_SHORTEST_WITH_ERRORS = (5, 9)
"""The shortest word in which one typing error is mended, and two."""


class LexiconCard(BaseModel, frozen=True):
    ads: int
    contracts: list[str]
    """As the training ads spelt them."""
    stated: list[str]
    """The filters among `full_time` and `remote` that some training ad could pass either way."""
    phrases: frozenset[str]
    """Two words of a title or an employer, of which one is a town's name, as in `aide macon`."""
    employers: list[str]
    """The keys of the places whose name is an employer's too, such as `saintgobain`."""
    unmapped_areas: list[str]
    """The keys of the country's regions that the table of places does not show."""
    has_compounds: bool
    """Whether the ads' language joins words, as in `Softwareentwickler`."""
    translations: dict[str, str]
    """By the stems of a common trade in another language: its name in the ads' language."""


@dataclass(frozen=True)
class Lexicon:
    card: LexiconCard
    words: pl.DataFrame
    """Commonest first: a folded `word`, its `stem`, and how many `ads` have that; whether it is
    `ordinary`, and not just a town or a slip; whether it `leads` a title or is an employer; and
    whether it `mends` the typing errors that are near it."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        card = LexiconCard.model_validate_json((folder / _CARD).read_bytes())
        return cls(card, pl.read_parquet(folder / _WORDS, glob=False))

    def write(self, folder: Path) -> None:
        folder.mkdir()
        fields = self.card.model_copy(update={"phrases": sorted(self.card.phrases)})
        (folder / _CARD).write_text(fields.model_dump_json(warnings=False), "utf-8")
        self.words.write_parquet(folder / _WORDS)

    def knows(self, word: str) -> bool:
        return stem(word) in self._ads_by_stem

    def idf(self, word: str) -> float:
        ads = self._ads_by_stem.get(stem(word), 0)
        return math.log(1 + (self.card.ads - ads + 0.5) / (ads + 0.5))

    def corrected(self, word: str) -> str | None:
        """The nearest ordinary word, and among equals the commonest. Its first letter is kept."""
        errors = sum(len(word) >= least for least in _SHORTEST_WITH_ERRORS)
        if not errors or not word.isalpha():
            return None
        alike = self._by_initial.get(word[0], [])
        near = process.extractOne(word, alike, scorer=OSA.distance, score_cutoff=errors)
        return near[0] if near else None

    def compounds(self, word: str) -> list[str]:
        """The commonest longer words that end in this one."""
        if not self.card.has_compounds or len(word) < _SHORTEST_ELEMENT:
            return []
        own = stem(word)
        alike = self._by_ending.get(own[-_SHORTEST_ELEMENT:], ())
        longer = (each for each in alike if len(each) > len(own) + 2 and each.endswith(own))
        return [*islice(longer, _MOST_COMPOUNDS)]

    def translated(self, words: list[str]) -> str | None:
        """The words with their longest foreign trade replaced, if they have one."""
        stems = [*map(stem, words)]
        for size in range(min(len(words), _LONGEST_TRADE), 0, -1):
            for start in range(len(words) - size + 1):
                if own := self.card.translations.get(" ".join(stems[start : start + size])):
                    return " ".join([*words[:start], own, *words[start + size :]])
        return None

    @cached_property
    def ordinary(self) -> frozenset[str]:
        return frozenset(self.words.filter("ordinary")["word"])

    @cached_property
    def leading(self) -> frozenset[str]:
        return frozenset(self.words.filter("leads")["word"])

    @cached_property
    def _ads_by_stem(self) -> dict[str, int]:
        return dict(self.words["stem", "ads"].rows())

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        stems = defaultdict(list)
        for each in self.words.filter(pl.col("ads") > 0)["stem"].unique(maintain_order=True):
            stems[each[-_SHORTEST_ELEMENT:]].append(each)
        return dict(stems)

    @cached_property
    def _by_initial(self) -> dict[str, list[str]]:
        words = defaultdict(list)
        for word in self.words.filter("mends")["word"]:
            words[word[0]].append(word)
        return dict(words)
