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
from muse_jobs.occupations.parsing import Parser, Title
from muse_jobs.text.normalising import folded

DEFAULT_THRESHOLD = 0.5
_SCORES_PER_BATCH = 5_000_000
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
    strange_weights: tuple[float, ...] | None = None
    """A title moves from `weights` to these as its n-grams get stranger."""
    none: float
    none_if_strange: float = 0.0
    none_if_no_trade: float = 0.0
    least_score: float = -1.0
    """An occupation whose closest label scores under this gets no confidence."""
    trust_in_a_label: float = 0.98
    """When a title is itself a label, the share of confidence that goes to its occupations."""

    def logits(self, signals: Floats, strangeness: Floats, no_trade: Floats) -> Doubles:
        """[titles, occupations + 1]"""
        strange = strangeness[:, None]
        weights = (1 - strange) * self.weights + strange * (self.strange_weights or self.weights)
        none = self.none + self.none_if_strange * strangeness + self.none_if_no_trade * no_trade
        scores = (signals @ weights[..., None].astype(np.float32))[..., 0]
        return np.column_stack([scores, none.astype(np.float64)])


def signals_of(
    evidence: Evidence, labels: Labels, titles: Sequence[Title]
) -> tuple[Floats, Floats, Floats]:
    """What `Calibration.logits` takes.

    The signals are [titles, occupations, signals], starting with the score of the closest label.
    """
    signals = np.stack([labels.best(evidence.labels), *evidence.occupations], axis=1)
    strangeness = np.broadcast_to(np.float32(evidence.strangeness), len(titles))
    # That no word names a trade says little of a title in another language.
    no_trade = [not title.names_a_trade for title in titles] * (1 - strangeness) ** 2
    return signals.transpose(0, 2, 1), strangeness, no_trade


@dataclass(frozen=True)
class Matcher:
    cleaner: Cleaner
    parser: Parser | None
    labels: Labels
    comparer: Comparer
    calibration: Calibration
    threshold: float = DEFAULT_THRESHOLD
    corrections: Mapping[str, Candidate | None] = field(default_factory=dict)
    """By folded title. `None` says that the title has no occupation."""

    def candidates(self, titles: Sequence[str], top: int) -> list[list[Candidate]]:
        """Best first, whatever their confidence. A title with no letter has none."""
        parsed = {title: self.parse(title) for title in set(titles)}
        texts = [each for each in set(parsed.values()) if any(map(str.isalpha, each.whole))]
        texts.sort(key=lambda each: len(each.whole))  # The encoder batches texts of one length.
        step = max(1, _SCORES_PER_BATCH // len(self.labels.table))
        found: dict[Title, list[Candidate]] = {}
        for batch in (texts[start : start + step] for start in range(0, len(texts), step)):
            found.update(zip(batch, self._rank(batch, top), strict=True))
        return [
            self._corrected(title, parsed[title].whole, found.get(parsed[title], []))[:top]
            for title in titles
        ]

    def parse(self, title: str) -> Title:
        if self.parser:
            return self.parser(title, self.cleaner, self.labels)
        return Title(cleaned := self.cleaner(title), cleaned)

    def labelled(self, title: str) -> Candidate | None:
        """The occupation of a title that is plainly its label. It needs no encoder."""
        labels, whole = self.labels, self.parse(title).whole
        rows = labels.rows_by_key.get(key := folded(whole), [])
        if preferred := [row for row in rows if labels.preferred[row]]:
            rows = preferred
        elif labels.occupations_by_word.get(key, 1) > _MOST_OCCUPATIONS_OF_A_WORD:
            return None
        if len(owners := set(labels.owners[rows].tolist())) != 1:
            return None
        name, trust = labels.table["name"][rows[0]], self.calibration.trust_in_a_label
        found = Candidate(labels.occupations[owners.pop()], name, trust)
        return next(iter(self._corrected(title, whole, [found])), None)

    def matches(self, titles: Sequence[str]) -> list[Candidate | None]:
        return [self.accepted(found) for found in self.candidates(titles, 1)]

    def accepted(self, found: Sequence[Candidate]) -> Candidate | None:
        """The best candidate if it is confident, and else no match."""
        confidence = found[0].confidence if found else 0
        return found[0] if confidence and confidence >= self.threshold else None

    def _rank(self, titles: Sequence[Title], top: int) -> Iterator[list[Candidate]]:
        evidence, labels = self.comparer.compare(titles), self.labels
        signals, strangeness, no_trade = signals_of(evidence, labels, titles)
        trust = self.calibration.trust_in_a_label
        for row, logits in enumerate(self.calibration.logits(signals, strangeness, no_trade)):
            key = folded(titles[row].whole)
            chances = softmax(logits)[:-1]
            if same := labels.rows_by_key.get(key):
                owners, preferred = labels.owners[same], labels.preferred[same]
                shares = softmax(logits[owners] + _LEAD_OF_A_PREFERRED_LABEL * preferred)
                evidence.labels[row, same] = 1
                chances *= 1 - trust
                np.add.at(chances, owners, trust * shares)
                if not preferred.any():
                    users = labels.occupations_by_word.get(key, 1)
                    chances *= min(1, _MOST_OCCUPATIONS_OF_A_WORD / users)
            best = np.flatnonzero(chances >= np.sort(chances)[-min(top, len(chances))])
            best = best[np.argsort(-chances[best], kind="stable")[:top]]
            chances[signals[row, :, 0] < self.calibration.least_score] = 0
            scores = evidence.labels[row]
            yield [
                Candidate(labels.occupations[each], labels.name(each, scores), float(chances[each]))
                for each in best.tolist()
            ]

    def _corrected(self, title: str, parsed: str, found: list[Candidate]) -> list[Candidate]:
        for key in map(folded, (title, self.cleaner(title), parsed) if self.corrections else ()):
            if key in self.corrections:
                if (given := self.corrections[key]) is None:
                    return []
                others = (each for each in found if each.occupation != given.occupation)
                return [given, *(each._replace(confidence=0.0) for each in others)]
        return found
