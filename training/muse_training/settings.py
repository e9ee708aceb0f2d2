"""What a settings file may say. `make reference` copies each description into the manual."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.settings import SECTION
from muse_jobs.io.toml_files import SettingsSource, first_problem, read_settings
from muse_jobs.occupations.matcher import DEFAULT_THRESHOLD
from muse_jobs.occupations.methods import MatcherName
from muse_jobs.ranking.preferences import Preferences
from muse_jobs.text.encoder import DEFAULT_ENCODER, HYBRID_ENCODER

Share = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
SplitKind = Literal["dates", "weeks", "seekers"]


class Section(BaseModel, frozen=True, extra="forbid"):
    pass


class DataSettings(Section):
    open_days: PositiveInt = 60  # How many days an ad with no `closes` counts as open.
    permanent_contracts: list[str] = ["permanent", "CDI"]  # The contracts that are permanent.
    prior_below: NonNegativeInt = 5_000
    """With fewer training pairs than this, a model starts from the prior and not from scratch."""
    radius_km: Positive | Literal["fitted", "unlimited"] = "fitted"
    """The default search radius. A fitted one is 1.25 times the 99.5th percentile of the training
    distances and at least 25 km. It is unlimited above 500 km, or with under 200 distances."""


class SplitSettings(Section):
    by: SplitKind | None = None  # What to hold out. By default dates, or seekers if dates are few.
    test_share: Share = 0.05  # The share of events that is kept for `muse evaluate`.
    test_from: date | None = None  # Keep the events from this date instead.
    learn_held_out: bool = True
    """Whether the model goes on to learn from those events, keeping its earlier stage for
    `muse evaluate`. It is off by default for `paper`, and if `by` or a `test_` setting is given."""
    reranker_share: Annotated[float, Field(gt=0, le=0.5)] = 0.15
    """The share of the training pairs that is hidden from the first tier, to tune the rerankers."""
    validation_share: Annotated[float, Field(gt=0, le=0.25)] = 0.05
    """The share of the training pairs on which the rerankers stop, and the default is chosen."""

    @model_validator(mode="before")
    @classmethod
    def _chosen_tests_stay_unseen(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.keys() & {"by", "test_share", "test_from"}:
            return {"learn_held_out": False} | given
        return given


class FeatureSettings(Section):
    max_terms: PositiveInt = 30_000
    """Each vocabulary's size. A term must occur twice, and in five seekers if no ad has it."""
    grid_spacing_km: Positive = 10.0  # The spacing of the map's grid. It grows until the grid fits.
    max_grid_points: Annotated[int, Field(ge=8, le=10_000)] = 3_000  # The grid's largest size.
    tau: Annotated[int, Field(ge=1, le=64)] = 6  # How many grid points describe a place.
    age: bool = False
    """Whether the model reads a seeker's age, which is a protected attribute in hiring. A model
    in format 1 always reads it."""


class TitleSettings(Section):
    matcher: MatcherName = MatcherName.HYBRID  # How titles are compared with the taxonomy's labels.
    encoder: Annotated[str, Field(min_length=1)] | None = None
    """A sentence-transformers model's name or folder. One that needs a prompt is refused. The
    default is IBM's Granite for `hybrid`, and else the reference method's multilingual MiniLM."""
    languages: list[str] = []  # The languages whose labels are kept. By default, all are.
    threshold: Annotated[float, Field(ge=0, le=1)] = DEFAULT_THRESHOLD  # The least confidence.
    infer_skills: bool = True
    """Whether an ad or a seeker with a text and no skills gets those that the text shows. This
    needs a taxonomy with skills."""
    text_vectors: bool = False
    """Whether the general facet reads the encoder's vector of the title, plus half that of the
    text. This needs no taxonomy. It is off because every request would then run the encoder."""

    @property
    def encoder_name(self) -> str:
        default = HYBRID_ENCODER if self.matcher is MatcherName.HYBRID else DEFAULT_ENCODER
        return self.encoder or default


class StageSettings(Section):
    batch_size: PositiveInt = 256
    """Pairs in a step, for each worker. Past 300 steps an epoch it grows, up to 1,024."""
    learning_rate: Positive = 3e-3  # AdamW's learning rate.
    weight_decay: NonNegative = 0.1  # AdamW's weight decay.
    epochs: NonNegativeInt = 30  # The most epochs.
    patience: PositiveInt = 2  # The most epochs in a row without a gain of 0.001 in NDCG.


class FirstTierSettings(StageSettings):
    width: Annotated[int, Field(ge=16, le=1024)] = 128
    """The width of a vector. The skills and geography facets take a quarter each."""
    hidden: PositiveInt = 128  # The width of the general facet's MLP.
    deep_seekers: bool = False  # Whether the seekers' MLP reads their bags besides their numbers.
    dropout: Share = 0.2  # The dropout of the general facet's units.
    term_dropout: Share = 0.1  # The dropout of the general facet's terms.
    loss: Literal["softmax", "triplet"] = "softmax"  # Sampled softmax, or the paper's triplet loss.
    margin: Positive = 1.0  # The margin of the triplet loss.
    negatives: PositiveInt = 1024  # How many sampled negatives a batch shares.
    age_correction: bool = True  # Whether the loss allows for new ads drawing more pairs.
    hardest_negatives: PositiveInt | None = None  # Keep only this many best-scored negatives.
    facet_epochs: NonNegativeInt = 1  # The epochs in which each facet trains alone.
    refit_epochs: NonNegativeInt = 4  # The final epochs, on all the pairs. Half, past 75,000 pairs.
    learn_words: bool = True  # Whether word embeddings are learned, or stay a fixed SVD.
    history: bool = True  # Whether a seeker's past ads are an input.
    history_dropout: Share = 0.3
    """How often history is hidden. With no dates, history is the seeker's other pairs, and 65% of
    seekers lose it first, so that new seekers stay the main case."""
    half_life_days: NonNegative = 500  # The age at which a pair weighs half; 0 ignores age.
    click_share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """The most that all the clicks together weigh in the loss, if there are applications too."""
    known_ads: bool = True  # Whether ads with two pairs or more get id embeddings (50,000 at most).
    known_ad_dropout: Share | None = None
    """How often an ad's id embedding is hidden. By default it is the share of the latest pairs that
    go to new ads, from 0.3 to 0.9."""


class RerankerSettings(StageSettings):
    batch_size: PositiveInt = 64  # Lists in a step, for each worker.
    patience: PositiveInt = 3
    embedding: PositiveInt = 32  # The width of the seeker's and the ad's embeddings.
    read_vectors: bool = False  # Whether the embeddings read MUSE.0's vectors besides the numbers.
    hidden: PositiveInt = 64  # The width of the MLP.
    loss: Literal["softmax", "binary"] = "softmax"  # Softmax, or the paper's binary cross-entropy.
    negatives: Annotated[int, Field(ge=1, le=1_000)] = 96  # The negatives in a list.
    hard_negatives: bool = True  # Whether negatives come mostly from the top ranks.
    passed_over: bool = True  # Whether ads that were shown and not taken are negatives too.
    blind_epochs: NonNegativeInt = 10  # The epochs of pre-training, with MUSE.0's score hidden.
    blind_learning_rate: Positive = 1e-2  # The learning rate of pre-training.
    max_lists: PositiveInt | None = None
    """The most pairs in a stage, shared equally among the kinds. By default it is 20,000, and past
    300,000 training pairs it grows as their square root."""


class Settings(Section):
    preset: Literal["default", "paper"] = "default"  # `paper` is the method as published.
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0  # The seed. The test split ignores it.
    adversary: Annotated[float, Field(ge=0, le=1_000)] = 0.0  # Adversarial debiasing's strength.
    data: DataSettings = DataSettings()
    split: SplitSettings = SplitSettings()
    features: FeatureSettings = FeatureSettings()
    titles: TitleSettings = TitleSettings()
    first_tier: FirstTierSettings = FirstTierSettings()
    reranker: RerankerSettings = RerankerSettings()
    preferences: Preferences = Preferences()  # Each criterion's weight in the `preferences` ranker.


_PAPER = {
    "data": {"prior_below": 0},
    "split": {"learn_held_out": False},
    "first_tier": {
        "loss": "triplet",
        "facet_epochs": 5,
        "refit_epochs": 0,
        "age_correction": False,
        "learn_words": False,
        "deep_seekers": True,
        "history": False,
        "known_ads": False,
        "half_life_days": 0,
    },
    "reranker": {
        "loss": "binary",
        "hard_negatives": False,
        "passed_over": False,
        "blind_epochs": 0,
        "read_vectors": True,
        "embedding": 200,
        "hidden": 200,
    },
}


def load_settings(source: SettingsSource | None = None, **options: Any) -> Settings:
    """The preset, then the file, then the command line's `options` that are not `None`."""
    path, given = read_settings(source or {})
    given.pop(SECTION, None)  # The readers follow it, and the model keeps it apart.
    given = _overlay(given, options)
    try:
        return Settings.model_validate(
            _overlay(_PAPER, given) if given.get("preset") == "paper" else given
        )
    except ValidationError as error:
        raise InvalidInputError(f"{path}: {first_problem(error, depth=2)}") from error


def _overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(name, {}), dict):
            merged[name] = _overlay(base.get(name, {}), value)
        elif value is not None:
            merged[name] = value
    return merged
