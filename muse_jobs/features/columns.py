"""Which columns feed which of the towers' inputs.

A column is added to the model here. A model's signature records `TOWER_COLUMNS` as it was at
training, and its featuriser reads those columns alone.
"""

from typing import NamedTuple


class Category(NamedTuple):
    prefix: str
    """Seekers and ads share a vocabulary, so columns with the same meaning share a prefix."""
    weight: float = 1.0


NUMBERS = {
    # Whether the model reads its logarithm.
    "wage": True,
    "experience_months": True,
    "max_distance_km": True,
    "hours": False,
    "education": False,
    "latitude": False,
    "longitude": False,
    "age": False,
    "remote": False,
    "executive": False,
    "full_time": False,
}
# In these two, a term that several columns give takes its weight from the last.
WORDS = {"text": 0.5, "title": 1.0}
CATEGORICAL = {
    "other_occupations": Category("occupation", weight=0.5),
    "occupation": Category("occupation"),
    "contract": Category("contract"),
    "contracts": Category("contract"),
    "qualification": Category("qualification"),
    "languages": Category("language"),
    "licences": Category("licence"),
    "tags": Category("tag"),
    "employer": Category("employer"),
}

Columns = dict[str, tuple[str, ...]]
TOWER_COLUMNS: Columns = {
    "numbers": tuple(NUMBERS),
    "categorical": tuple(CATEGORICAL),
    "words": tuple(WORDS),
    # These four have fixed columns. Code that reads a new one must check the model's signature.
    "text_embeddings": ("title", "text"),
    "skills": ("skills", "occupation"),
    "places": ("latitude", "longitude"),
    "id_rows": ("ad_id",),
}

HISTORY, DATED_HISTORY = "history", "dated history"
"""These can be needed like a seeker's columns."""


class Needs(NamedTuple):
    """The columns that a feature needs. On each side, any one of them will do."""

    seekers: tuple[str, ...] = ()
    ads: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.seekers == self.ads:
            return f"{' or '.join(self.ads)} on both sides" if self.ads else "nothing"
        sides = self._asdict().items()
        return " and ".join(f"the {side}' {' or '.join(names)}" for side, names in sides if names)


def both(name: str) -> Needs:
    return Needs((name,), (name,))
