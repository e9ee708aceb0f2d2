"""A release is one model with one set of shards. These records say who should and does hold it."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from muse_jobs.errors import MuseError, first_line
from muse_jobs.index.snapshot import ShardList
from muse_jobs.model.folder import Model

IDLE_SECONDS = 300.0
"""How long a release stays loaded once nothing wants or uses it. Till then rollback is instant."""
LAGGING_SECONDS = 5.0
OPEN_DAYS = 60


class Release(BaseModel, frozen=True):
    id: str
    model_id: str
    model: Path
    shards: Path
    open_days: int = OPEN_DAYS
    """The model's, for commands that have the catalogue and cannot reach the model's folder."""

    @classmethod
    def of(cls, model: Model, shards: Path, listing: ShardList) -> Self:
        return cls(
            id=listing.release_id,
            model_id=model.card.id,
            model=model.folder,
            shards=shards.resolve(),
            open_days=model.card.settings["data"]["open_days"],
        )

    def model_at_hand(self) -> Model | None:
        """`None` on a machine that has the catalogue, and not the model's folder."""
        model = Model.open(self.model) if self.model.is_dir() else None
        return model if model and model.card.id == self.model_id else None


class Rollout(BaseModel, frozen=True):
    """Shard servers read it from the catalogue and pass it on, so gateways need no database."""

    generation: int = 0
    """Counts the changes. It stays 0 with no catalogue."""
    active: Release | None = None
    staged: Release | None = None
    """To be loaded and warmed up, with no traffic yet."""
    previous: Release | None = None
    started_with: str | None = None
    """The id of the release that `muse serve` was last given."""

    @property
    def wanted(self) -> list[Release]:
        return [release for release in (self.active, self.staged) if release]

    def staging(self, release: Release | None) -> "Rollout":
        return self.model_copy(update={"generation": self.generation + 1, "staged": release})

    def activating(self, release: Release) -> "Rollout":
        if release == self.active and not self.staged:
            return self
        previous = self.previous if self.active and self.active.id == release.id else self.active
        changes = {"active": release, "staged": None, "previous": previous}
        return self.model_copy(update={"generation": self.generation + 1, **changes})

    def has_moved_on_from(self, given: Release) -> bool:
        """Whether `muse serve` is starting with the release that it had before a rollout."""
        if self.active is None or self.active.id == given.id:
            return False
        if self.started_with:
            return self.started_with == given.id
        # A catalogue of revision 1 did not record it. Shards are rolled out after they are built.
        return (self.previous is not None and self.previous.id == given.id) or (
            self.active.shards.exists()
            and given.shards.stat().st_mtime < self.active.shards.stat().st_mtime
        )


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
    serving: str | None = None
    """If the process is a gateway too, the release that takes its calls."""

    @property
    def problem(self) -> str | None:
        return "its Triton does not answer" if self.triton_unavailable else None


def failure_of(release: Release, error: Exception) -> str:
    """Loading reads no request, so any error's text is fit to show."""
    reason = error if isinstance(error, MuseError) else f"failed its warm-up: {first_line(error)}"
    return f"release {release.id} cannot be loaded: {reason}"
