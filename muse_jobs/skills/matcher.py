"""Texts in, skills with a confidence out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from muse_jobs.skills.sentences import sentences_of, stems_of


class FoundSkill(NamedTuple):
    skill: str
    label: str
    confidence: float
    sentence: str


@dataclass(frozen=True)
class SkillMatcher:
    labels: list[tuple[str, str]]

    def candidates(self, texts: Sequence[str], top: int) -> list[list[FoundSkill]]:
        return [found[:top] for found in self.find(texts)]

    def find(self, texts: Sequence[str]) -> list[list[FoundSkill]]:
        return [
            list(
                {
                    skill: FoundSkill(skill, label, 0.9, sentence)
                    for sentence in sentences_of(text)
                    for skill, label in self.labels
                    if f" {' '.join(stems_of(label))} " in f" {' '.join(stems_of(sentence))} "
                }.values()
            )
            for text in texts
        ]
