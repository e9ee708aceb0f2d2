"""A release is one model with one set of shards. These records say who should and does hold it."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from muse_jobs.errors import MuseError, first_line
from muse_jobs.model.folder import Model
from muse_jobs.search.snapshot import ShardList

IDLE_SECONDS = 300.0
"""How long a release stays loaded once nothing wants or uses it. Till then rollback is instant."""
LAGGING_SECONDS = 5.0


class Release(BaseModel, frozen=True):
    id: str
    model_id: str
    model: Path
    shards: Path

    @classmethod
    def of(cls, model: Model, shards: Path, listing: ShardList) -> Self:
        return cls(
            id=listing.release_id,
            model_id=model.card.id,
            model=model.folder,
            shards=shards.resolve(),
        )


class Rollout(BaseModel, frozen=True):
    """Shard servers read it from the catalogue and pass it on, so gateways need no database."""

    generation: int = 0
    """Counts the changes. It stays 0 with no catalogue."""
    active: Release | None = None
    staged: Release | None = None
    """To be loaded and warmed up, with no traffic yet."""
    previous: Release | None = None

    @property
    def wanted(self) -> list[Release]:
        return [release for release in (self.active, self.staged) if release]

    def staging(self, release: Release | None) -> "Rollout":
        return self.model_copy(update={"generation": self.generation + 1, "staged": release})

    def activating(self, release: Release) -> "Rollout":
        if release == self.active and not self.staged:
            return self
        previous = self.previous if self.active and self.active.id == release.id else self.active
        return Rollout(generation=self.generation + 1, active=release, previous=previous)


class ShardReport(BaseModel, frozen=True):
    region: str
    held: bool
    """A server reports every shard of a release, so that a gateway can name those that are gone."""
    ads: int
    coverage: str
    """A digest."""


class ReleaseReport(BaseModel, frozen=True):
    position: int
    lag_seconds: float
    shards: dict[str, ShardReport]


class Report(BaseModel, frozen=True):
    """What a shard server says of itself."""

    catalogue_id: str | None
    rollout: Rollout
    releases: dict[str, ReleaseReport]
    """Those that are loaded and warm, by id."""
    failures: dict[str, str]
    """Why a release that this generation wants could not be loaded."""
    draining: bool
    triton_unavailable: bool


def failure_of(release: Release, error: Exception) -> str:
    """Loading reads no request, so any error's text is fit to show."""
    reason = error if isinstance(error, MuseError) else f"failed its warm-up: {first_line(error)}"
    return f"release {release.id} cannot be loaded: {reason}"
