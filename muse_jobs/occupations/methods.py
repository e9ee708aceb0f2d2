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

    @property
    def learns(self) -> bool:
        """The other two are reference methods, which take labels and titles as they come."""
        return self in (MatcherName.HYBRID, MatcherName.LEXICAL)
