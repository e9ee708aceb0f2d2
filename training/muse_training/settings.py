"""What a settings file may say. docs/training.md describes each setting."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.settings import SECTION
from muse_jobs.io.toml_files import first_problem, read_toml
from muse_jobs.occupations.matcher import DEFAULT_THRESHOLD
from muse_jobs.occupations.methods import MatcherName
from muse_jobs.ranking.preferences import Preferences
from muse_jobs.text.encoder import DEFAULT_ENCODER

Share = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
SplitKind = Literal["dates", "weeks", "seekers"]


class Section(BaseModel, frozen=True, extra="forbid"):
    pass


class DataSettings(Section):
    open_days: PositiveInt = 60
    permanent_contracts: list[str] = ["permanent", "CDI"]
    radius_km: Positive | Literal["fitted", "unlimited"] = "fitted"


class SplitSettings(Section):
    by: SplitKind | None = None
    test_share: Share = 0.05
    test_from: date | None = None
    reranker_share: Annotated[float, Field(gt=0, le=0.5)] = 0.15
    validation_share: Annotated[float, Field(gt=0, le=0.25)] = 0.05


class FeatureSettings(Section):
    max_terms: PositiveInt = 30_000
    grid_spacing_km: Positive = 10.0
    max_grid_points: Annotated[int, Field(ge=8, le=10_000)] = 3_000
    tau: Annotated[int, Field(ge=1, le=64)] = 6
    age: bool = False


class TitleSettings(Section):
    matcher: MatcherName = MatcherName.HYBRID
    encoder: Annotated[str, Field(min_length=1)] = DEFAULT_ENCODER
    languages: list[str] = []
    threshold: Annotated[float, Field(ge=0, le=1)] = DEFAULT_THRESHOLD
    text_vectors: bool = False


class StageSettings(Section):
    batch_size: PositiveInt = 256
    learning_rate: Positive = 3e-3
    weight_decay: NonNegative = 0.1
    epochs: NonNegativeInt = 30
    patience: PositiveInt = 2


class FirstTierSettings(StageSettings):
    width: Annotated[int, Field(ge=16, le=1024)] = 128
    hidden: PositiveInt = 128
    deep_seekers: bool = False
    dropout: Share = 0.2
    term_dropout: Share = 0.1
    loss: Literal["softmax", "triplet"] = "softmax"
    margin: Positive = 1.0
    negatives: PositiveInt = 1024
    hardest_negatives: PositiveInt | None = None
    facet_epochs: NonNegativeInt = 1
    refit_epochs: NonNegativeInt = 2
    learn_words: bool = True
    history: bool = True
    history_dropout: Share = 0.3
    known_ads: bool = True
    known_ad_dropout: Share = 0.3


class RerankerSettings(StageSettings):
    batch_size: PositiveInt = 64
    patience: PositiveInt = 3
    embedding: PositiveInt = 32
    read_vectors: bool = False
    hidden: PositiveInt = 64
    loss: Literal["softmax", "binary"] = "softmax"
    negatives: Annotated[int, Field(ge=1, le=1_000)] = 96
    hard_negatives: bool = True
    blind_epochs: NonNegativeInt = 10
    blind_learning_rate: Positive = 1e-2
    max_lists: PositiveInt = 20_000


class Settings(Section):
    preset: Literal["default", "paper"] = "default"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    adversary: Annotated[float, Field(ge=0, le=1_000)] = 0.0
    data: DataSettings = DataSettings()
    split: SplitSettings = SplitSettings()
    features: FeatureSettings = FeatureSettings()
    titles: TitleSettings = TitleSettings()
    first_tier: FirstTierSettings = FirstTierSettings()
    reranker: RerankerSettings = RerankerSettings()
    preferences: Preferences = Preferences()


_PAPER = {
    "first_tier": {
        "loss": "triplet",
        "facet_epochs": 5,
        "refit_epochs": 0,
        "learn_words": False,
        "deep_seekers": True,
        "history": False,
        "known_ads": False,
    },
    "reranker": {
        "loss": "binary",
        "hard_negatives": False,
        "blind_epochs": 0,
        "read_vectors": True,
        "embedding": 200,
        "hidden": 200,
    },
}


def load_settings(path: Path | None = None, **options: Any) -> Settings:
    """The preset, then the file, then the command line's `options` that are not `None`."""
    given = read_toml(path) if path else {}
    given.pop(SECTION, None)  # The readers follow it, and the model keeps it apart.
    given = _overlay(given, options)
    try:
        return Settings.model_validate(
            _overlay(_PAPER, given) if given.get("preset") == "paper" else given
        )
    except ValidationError as error:
        raise InvalidInputError(f"{path or 'settings'}: {first_problem(error, depth=2)}") from error


def _overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(name, {}), dict):
            merged[name] = _overlay(base.get(name, {}), value)
        elif value is not None:
            merged[name] = value
    return merged
