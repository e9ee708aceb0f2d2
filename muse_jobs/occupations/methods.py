"""The ways to match a title, by name."""

from enum import StrEnum


class MatcherName(StrEnum):
    HYBRID = "hybrid"
    DENSE = "dense"
    LEXICAL = "lexical"
    FUZZY = "fuzzy"

    @property
    def needs_encoder(self) -> bool:
        return self in (MatcherName.HYBRID, MatcherName.DENSE)
