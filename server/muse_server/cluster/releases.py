"""A release is one model with one set of shards. These records say who should and does hold it."""

from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from muse_jobs.errors import InvalidInputError, MuseError, first_line
from muse_jobs.index.snapshot import ShardList
from muse_jobs.model.folder import Model

IDLE_SECONDS = 300.0
"""How long a release stays loaded once nothing wants or uses it. Till then rollback is instant."""
LAGGING_SECONDS = 5.0
OPEN_DAYS = 60
_LONGEST_REPORT = 64_000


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
    is_on_trial: bool = False
    """The staged release's file of ads must not be synced yet, since that cannot be undone."""
    previous: Release | None = None
    started_with: str | None = None
    """The id of the release that `muse serve` was last given."""

    @property
    def wanted(self) -> list[Release]:
        return [release for release in (self.active, self.staged) if release]

    def staging(self, release: Release | None, *, on_trial: bool = False) -> "Rollout":
        changes = {"staged": release, "is_on_trial": on_trial}
        return self.model_copy(update={"generation": self.generation + 1, **changes})

    def activating(self, release: Release) -> "Rollout":
        if release == self.active and not self.staged:
            return self
        previous = self.previous if self.active and self.active.id == release.id else self.active
        changes = {"active": release, "staged": None, "is_on_trial": False, "previous": previous}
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
    is_following: bool = True
    """False until it has first caught up with the catalogue, if there is one."""


class GatewayReport(BaseModel, frozen=True):
    """What a gateway says of itself."""

    id: str = Field(pattern="^[0-9a-f]{32}$")
    """Random, since neither addresses nor process ids are unique across machines and restarts."""
    host: str
    process_id: int = Field(ge=0, lt=2**31)
    version: int = Field(default=0, ge=0, lt=2**63)
    """Counts the changes, so that a copy which took a slower way cannot replace a later one."""
    catalogue_id: str | None = None
    address: str = ""
    state: Literal["STARTING", "SERVING", "DRAINING", "DOWN"] = "STARTING"
    release_id: str = ""
    model_id: str = ""
    """These two say what takes its traffic, and are empty while it starts."""
    generation: int = 0
    """Of the rollout that it follows. The rest is about that one's staged, or else active, release.
    """
    loading: tuple[str, ...] = ()
    """Which of this gateway and its shard servers are not ready for it, by name."""
    failure: str = ""
    unserved: str = ""
    """The shards that none of its servers holds."""

    @classmethod
    def parse(cls, text: str) -> Self:
        with suppress(ValidationError):
            if len(text) <= _LONGEST_REPORT:
                return cls.model_validate_json(text)
        raise InvalidInputError("gateway must be a gateway's report, of at most 64 kB")

    @property
    def name(self) -> str:
        where = f"process {self.process_id} on {self.host}"
        return f"gateway {self.address} ({where})" if self.address else f"gateway ({where})"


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
    catalogue_unavailable: bool = False
    """If so, `rollout` is only the last that it knew of."""
    gateways: tuple[GatewayReport, ...] = ()
    """The live ones, as they were when `rollout` was read or later."""

    @property
    def lags(self) -> dict[str, float]:
        """By release. One that is only on trial has nothing to lag behind."""
        active = self.rollout.active and self.rollout.active.id
        return {
            id_: each.lag_seconds
            for id_, each in self.releases.items()
            if each.is_following or id_ == active
        }

    @property
    def problem(self) -> str | None:
        return "its Triton does not answer" if self.triton_unavailable else None


def failure_of(release: Release, error: Exception) -> str:
    """Loading reads no request, so any error's text is fit to show."""
    reason = error if isinstance(error, MuseError) else f"failed its warm-up: {first_line(error)}"
    return f"release {release.id} cannot be loaded: {reason}"
