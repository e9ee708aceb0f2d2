"""Training a model, and opening one."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import polars as pl

from muse_jobs.model import folder as stored
from muse_training.api.arguments import (
    DatasetLike,
    SettingsLike,
    Table,
    as_dataset,
    as_settings,
    as_table,
    require_choice,
    require_count,
    table_settings,
)
from muse_training.settings import load_settings


class Model:
    """A model's folder, whose files have been checked against its manifest."""

    folder: Path
    id: str
    default_ranker: str
    validation: dict[str, float]
    """Each ranker's NDCG on the pairs that training held out. It is empty if there were too few."""

    def __init__(self, folder: str | Path) -> None:
        self._opened = stored.Model.open(Path(folder))
        card, self.folder = self._opened.card, self._opened.folder
        self.id, self.default_ranker = card.id, card.default_ranker
        self.validation = dict(card.validation)

    def __repr__(self) -> str:
        card = self._opened.card
        radius = "unlimited" if card.radius_km is None else f"{card.radius_km:.0f} km"
        return (
            f"model {card.id}; facets {', '.join(card.facets)}; radius {radius}; "
            f"ranks with {card.default_ranker}"
        )


ModelLike = Model | str | Path


def as_model(model: ModelLike) -> stored.Model:
    return (model if isinstance(model, Model) else load(model))._opened


def load(folder: str | Path) -> Model:
    """Opens a folder that `train` or `muse train` wrote."""
    return Model(folder)


def train(
    dataset: DatasetLike | pl.DataFrame,
    out: str | Path,
    *,
    settings: SettingsLike = None,
    taxonomy: Table | None = None,
    places: Table | None = None,
    corrections: Table | None = None,
    coded: Table | None = None,
    workers: int = 1,
    device: Literal["cpu", "cuda"] = "cpu",
    address: str | None = None,
    checkpoints: str | Path | None = None,
    resume: bool = False,
    download: bool = False,
    log: Callable[[str], None] = print,
) -> Model:
    """Trains both tiers, and writes the model to the new folder `out`.

    `dataset` may be only the ads, as a frame or a file. Without `places`, GeoNames' towns are used.
    The hashes of the training pairs go beside `out`, for `evaluate` and `audit`. Ray is used only
    for several `workers` or an `address`. A title encoder is fetched only with `download`.
    The title matcher learns from the `title` and `occupation` of `coded` and of the dataset's ads.
    """
    from muse_training.occupations.coding import OccupationCoding
    from muse_training.train.run import train_model

    require_count("workers", workers)
    require_choice("device", device, ("cpu", "cuda"))
    chosen = load_settings(as_settings(settings))

    def code_occupations(ads: pl.DataFrame) -> OccupationCoding:
        return OccupationCoding.of(
            None if taxonomy is None else as_table("taxonomy", taxonomy),
            None if corrections is None else as_table("corrections", corrections),
            chosen.titles,
            coded=None if coded is None else as_table("coded", coded),
            ads=ads,
            download=download,
        )

    with table_settings(settings):
        train_model(
            dataset if isinstance(dataset, pl.DataFrame) else as_dataset("dataset", dataset),
            Path(out),
            chosen,
            code_occupations,
            places=None if places is None else as_table("places", places),
            workers=workers,
            gpu=device == "cuda",
            address=address,
            checkpoints=None if checkpoints is None else Path(checkpoints),
            resume=resume,
            log=log,
        )
    return load(out)
