"""Texts in, skills with a confidence out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from muse_jobs.numeric.arrays import Floats
from muse_jobs.skills.sentences import is_denial, sentences_of
from muse_jobs.skills.signals import Meaning, Wording

MOST_SKILLS = 60
_AGAINST_A_DENIAL = 6.0


class FoundSkill(NamedTuple):
    skill: str
    label: str
    confidence: float
    """The chance that the text names this skill."""
    sentence: str
    """The one that shows it best."""


class Weights(BaseModel, frozen=True):
    """A logistic regression, from a sentence's signals to the chance that it names a skill."""

    signals: tuple[float, ...]
    lead: float = 0.0
    """For a score's distance from the sentence's best, since synonyms of a skill score well too."""
    offset: float
    threshold: float = 0.4


@dataclass(frozen=True)
class SkillMatcher:
    codes: Sequence[str]
    names: Sequence[str]
    wording: Wording
    meaning: Meaning | None
    weights: Weights

    def find(self, texts: Sequence[str]) -> list[list[FoundSkill]]:
        """The confident skills of each text, best first."""
        return [self.confident(found) for found in self.candidates(texts, MOST_SKILLS)]

    def confident(self, found: Sequence[FoundSkill]) -> list[FoundSkill]:
        return [each for each in found[:MOST_SKILLS] if each.confidence >= self.weights.threshold]

    def candidates(self, texts: Sequence[str], top: int) -> list[list[FoundSkill]]:
        """Best first, whatever their confidence. A text with no letter has none."""
        split = list(map(sentences_of, texts))
        embedded = self.meaning.embed(chain(*split)) if self.meaning else {}
        return [self._best(sentences, embedded, top) for sentences in split]

    def _signals(
        self, sentences: Sequence[str], embedded: Mapping[str, Floats]
    ) -> Iterator[Floats]:
        """[signals, skills] for each sentence."""
        meanings = self.meaning.compare(sentences, embedded) if self.meaning else iter(())
        for sentence in sentences:
            wording = self.wording.mentions(sentence), self.wording.overlaps(sentence)
            yield np.vstack([*wording, next(meanings)] if self.meaning else wording)

    def _best(
        self, sentences: Sequence[str], embedded: Mapping[str, Floats], top: int
    ) -> list[FoundSkill]:
        if not sentences:
            return []
        weights = np.array(self.weights.signals, np.float32)
        scores = np.stack([weights @ signals for signals in self._signals(sentences, embedded)])
        scores += self.weights.lead * (scores - scores.max(axis=1, keepdims=True))
        scores[list(map(is_denial, sentences))] -= _AGAINST_A_DENIAL
        # Rounded, so that the order does not depend on how the sums were vectorised.
        best = (scores.max(axis=0) + self.weights.offset).round(3)
        chosen = np.flatnonzero(
            best >= np.partition(best, -min(top, len(best)))[-min(top, len(best))]
        )
        chosen = chosen[np.argsort(-best[chosen], kind="stable")[:top]]
        return [
            FoundSkill(
                self.codes[skill], self.names[skill], float(expit(best[skill])), sentences[row]
            )
            for skill, row in zip(chosen.tolist(), scores[:, chosen].argmax(axis=0), strict=True)
        ]
