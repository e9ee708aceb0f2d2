"""One interface over every comparer: titles in, occupations with a confidence out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy.special import softmax

from muse_jobs.numeric.arrays import Doubles, Floats
from muse_jobs.occupations.cleaning import Cleaner
from muse_jobs.occupations.comparers import Comparer, Evidence
from muse_jobs.occupations.labels import Labels
from muse_jobs.text.normalising import folded

DEFAULT_THRESHOLD = 0.5
_SCORES_PER_BATCH = 20_000_000
_TRUST_IN_A_LABEL = 0.98
"""When a title is itself a label, the share of confidence that goes to that label's occupations."""
_LEAD_OF_A_PREFERRED_LABEL = 3.0
_MOST_OCCUPATIONS_OF_A_WORD = 25
"""A word in more occupations' labels is generic: ESCO lists `teacher` for a politics lecturer."""


class Candidate(NamedTuple):
    occupation: str
    label: str
    confidence: float
    """The chance that this occupation is the right one."""


class Calibration(BaseModel, frozen=True):
    """A softmax over the occupations and one more choice: none of them."""

    weights: tuple[float, ...]
    """For each of `signals_of`."""
    none: float
    none_if_strange: float = 0.0
    least_score: float = -1.0
    """An occupation whose closest label scores under this gets no confidence."""

    def logits(self, signals: Floats, strangeness: Floats | float) -> Doubles:
        """[titles, occupations + 1]"""
        none = np.broadcast_to(self.none + self.none_if_strange * strangeness, len(signals))
        return np.column_stack([signals @ np.array(self.weights), none])


def signals_of(evidence: Evidence, labels: Labels) -> Floats:
    """[titles, occupations, signals], starting with the score of the closest label."""
    return np.stack([labels.best(evidence.labels), *evidence.occupations], axis=-1)


@dataclass(frozen=True)
class Matcher:
    cleaner: Cleaner
    labels: Labels
    comparer: Comparer
    calibration: Calibration
    threshold: float = DEFAULT_THRESHOLD
    corrections: Mapping[str, Candidate | None] = field(default_factory=dict)
    """By folded title. `None` says that the title has no occupation."""

    def candidates(self, titles: Sequence[str], top: int) -> list[list[Candidate]]:
        """Best first, whatever their confidence. A title with no letter has none."""
        cleaned = {title: self.cleaner(title) for title in set(titles)}
        texts = [text for text in set(cleaned.values()) if any(map(str.isalpha, text))]
        texts.sort(key=len)  # The encoder batches texts of one length.
        step = max(1, _SCORES_PER_BATCH // len(self.labels.table))
        found: dict[str, list[Candidate]] = {}
        for batch in (texts[start : start + step] for start in range(0, len(texts), step)):
            found.update(zip(batch, self._rank(batch, top), strict=True))
        return [
            self._corrected(title, cleaned[title], found.get(cleaned[title], []))[:top]
            for title in titles
        ]

    def matches(self, titles: Sequence[str]) -> list[Candidate | None]:
        return [self.accepted(found) for found in self.candidates(titles, 1)]

    def accepted(self, found: Sequence[Candidate]) -> Candidate | None:
        """The best candidate if it is confident, and else no match."""
        confidence = found[0].confidence if found else 0
        return found[0] if confidence and confidence >= self.threshold else None

    def _rank(self, texts: Sequence[str], top: int) -> Iterator[list[Candidate]]:
        evidence, labels = self.comparer.compare(texts), self.labels
        signals = signals_of(evidence, labels)
        for row, logits in enumerate(self.calibration.logits(signals, evidence.strangeness)):
            chances = softmax(logits)[:-1]
            if same := labels.rows_by_key.get(folded(texts[row])):
                owners, preferred = labels.owners[same], labels.preferred[same]
                shares = softmax(logits[owners] + _LEAD_OF_A_PREFERRED_LABEL * preferred)
                evidence.labels[row, same] = 1
                chances *= 1 - _TRUST_IN_A_LABEL
                np.add.at(chances, owners, _TRUST_IN_A_LABEL * shares)
                if not preferred.any():
                    users = labels.occupations_by_word.get(folded(texts[row]), 1)
                    chances *= min(1, _MOST_OCCUPATIONS_OF_A_WORD / users)
            best = np.flatnonzero(chances >= np.sort(chances)[-min(top, len(chances))])
            best = best[np.argsort(-chances[best], kind="stable")[:top]]
            chances[signals[row, :, 0] < self.calibration.least_score] = 0
            scores = evidence.labels[row]
            yield [
                Candidate(labels.occupations[each], labels.name(each, scores), float(chances[each]))
                for each in best.tolist()
            ]

    def _corrected(self, title: str, cleaned: str, found: list[Candidate]) -> list[Candidate]:
        for key in map(folded, (title, cleaned) if self.corrections else ()):
            if key in self.corrections:
                if (given := self.corrections[key]) is None:
                    return []
                others = (each for each in found if each.occupation != given.occupation)
                return [given, *(each._replace(confidence=0.0) for each in others)]
        return found
