"""An experiment's definition, and the arm that it gives each seeker."""

import hashlib
import tomllib
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.toml_files import first_problem
from muse_jobs.ranking.rankers import RANKERS
from muse_jobs.schema.columns import Column, Kind

RATING = Column("rating", Kind.NUMBER, high=10)
SEPARATOR = ":"
"""Between the names in a request id, which must also stay within the length of an id."""
_LONGEST_NAME = 60


def _checked_name(name: str) -> str:
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable() or name != name.strip():
        raise ValueError(
            f"a name has 1 to {_LONGEST_NAME} printable characters, and no outer space"
        )
    if SEPARATOR in name:
        raise ValueError(f"a name must not hold {SEPARATOR!r}")
    return name


def _checked_ranker(name: str) -> str:
    if name not in RANKERS:
        raise ValueError(f"no ranker {name!r}; choose from {', '.join(RANKERS)}")
    return name


Name = Annotated[str, AfterValidator(_checked_name)]


class Arm(BaseModel, frozen=True, extra="forbid"):
    ranker: Annotated[str, AfterValidator(_checked_ranker)]
    weight: Annotated[float, Field(ge=1e-6, le=1e9, allow_inf_nan=False, strict=True)] = 1.0


class Experiment(BaseModel, frozen=True, extra="forbid"):
    name: Name
    arms: Annotated[dict[Name, Arm], Field(min_length=2, max_length=10)]
    """The first is the control."""

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except ValidationError as error:
            raise InvalidInputError(f"{path}: {first_problem(error)}") from error
        except (OSError, ValueError) as error:
            raise InvalidInputError(f"{path}: cannot be read as TOML: {error}") from error

    @property
    def shares(self) -> dict[str, float]:
        total = sum(arm.weight for arm in self.arms.values())
        return {name: arm.weight / total for name, arm in self.arms.items()}

    def arm_of(self, seeker_id: str) -> str:
        """The same on every gateway and in every release, whatever the order of the arms."""
        digest = hashlib.sha256(f"{self.name}{SEPARATOR}{seeker_id}".encode()).digest()
        names = sorted(self.arms)
        *edges, total = accumulate(self.arms[name].weight for name in names)
        return names[bisect_right(edges, int.from_bytes(digest[:8]) / 2**64 * total)]
