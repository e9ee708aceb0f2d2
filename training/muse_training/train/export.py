"""Writing a model folder: the networks as ONNX in a Triton repository, and all that they need."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from muse_jobs.io.manifest import write_manifest
from muse_jobs.io.tables.settings import TrainingFile
from muse_jobs.model import folder as layout
from muse_jobs.model.signature import AD_TOWER, ANY_LENGTH, SEEKER_TOWER, TITLE_ENCODER, Signature
from muse_jobs.numeric.arrays import Floats
from muse_jobs.schema.columns import day_from_number
from muse_training.datasets.trained_pairs import keep_trained_pairs
from muse_training.datasets.training_set import Folds, TrainingSet, audit_only
from muse_training.models.calibration_queries import synthetic_queries
from muse_training.models.muse import Muse, Tower
from muse_training.occupations.coding import Coding, OccupationCoding
from muse_training.settings import Settings
from muse_training.train.listwise_examples import index_training_set, pair_queries
from muse_training.train.repository import write_repository
from muse_training.train.search_data import SearchData
from muse_training.train.stages import Trained
from muse_training.train.traces import exported
from muse_training.train.weights import weights_of, write_weights

_CALIBRATION_SEEKERS = 4_096


def export_model(
    trained: Trained,
    training_set: TrainingSet,
    settings: Settings,
    folder: Path,
    coding: Coding | None = None,
    files: Mapping[str, TrainingFile] | None = None,
    destination: Path | None = None,
    search: SearchData | None = None,
) -> None:
    """If `folder` is a draft, `destination` is where it will lie, with its pairs beside it."""
    coding = coding or OccupationCoding()
    encoder = onnx.load(coding.encoder_file) if coding.encoder_file else None
    card = _card(trained, training_set, settings, coding, files, search)
    model = layout.Model(folder, card)
    graphs = _networks(model, trained.muse, training_set)
    write_repository(model, graphs | ({TITLE_ENCODER: encoder} if encoder else {}))
    if not training_set.featuriser.is_prior:
        write_weights(model, weights_of(trained.muse), graphs[AD_TOWER])
    coding.copy_to(folder)
    if search:
        search.write(folder)
    np.save(folder / layout.CALIBRATION_FILE, _calibration_queries(trained.muse, training_set))
    write_manifest(folder, layout.KIND, card)
    keep_trained_pairs(
        layout.Model((destination or folder).resolve(), card), training_set.pair_hashes
    )


def export_measured_stage(
    trained: Trained,
    training_set: TrainingSet,
    settings: Settings,
    folder: Path,
    coding: Coding,
    files: Mapping[str, TrainingFile],
    search: SearchData,
) -> layout.ModelCard:
    """Into the `folder` of the model that will go on from it, and that holds the rest."""
    changes = {"is_measured_stage": True, "has_packed_rerankers": False}
    card = _card(trained, training_set, settings, coding, files, search).model_copy(update=changes)
    stage = layout.Model(folder / layout.MEASURED_FOLDER, card)
    write_repository(stage, _networks(stage, trained.muse, training_set))
    write_manifest(stage.folder, layout.KIND, card)
    return card


def signature_of(
    training_set: TrainingSet, settings: Settings, encoder: Path | None = None
) -> Signature:
    return Signature.of(
        training_set.featuriser.columns,
        training_set.pair_features,
        width=settings.first_tier.width,
        reranker_width=settings.reranker.embedding,
        text_width=training_set.featuriser.text_width,
        encoder_width=_output_width(encoder) if encoder else None,
    )


def graphs_of(muse: Muse, signature: Signature) -> dict[str, onnx.ModelProto]:
    modules = {SEEKER_TOWER: Tower(muse, "seeker"), AD_TOWER: Tower(muse, "ad"), **muse.rerankers}
    return {name: exported(each, signature.networks[name]) for name, each in modules.items()}


def _card(
    trained: Trained,
    training_set: TrainingSet,
    settings: Settings,
    coding: Coding,
    files: Mapping[str, TrainingFile] | None,
    search: SearchData | None,
) -> layout.ModelCard:
    muse, featuriser, earlier = trained.muse, training_set.featuriser, trained.earlier
    signature = signature_of(training_set, settings, coding.encoder_file)
    described = f"{featuriser.model_dump_json()}{settings.model_dump_json()}{coding.key}"
    identity = hashlib.sha256(f"{described}{search.key if search else ''}".encode())
    identity.update(training_set.pair_hashes.tobytes())
    for weight in muse.state_dict().values():
        identity.update(weight.numpy().tobytes())
    pairs = training_set.pairs
    days = [day_from_number(int(pairs.days.max()))] if len(pairs) and pairs.dated else []
    days += [earlier.last_day] if earlier and earlier.last_day else []
    return layout.ModelCard(
        id=identity.hexdigest()[:12],
        facets=muse.first_tier.widths,
        signature=signature,
        numbers=signature.columns["numbers"],
        pair_features=signature.pair_features,
        radius_km=training_set.radius_km,
        uses_history=settings.first_tier.history
        if featuriser.is_prior
        else training_set.has_history or bool(earlier and earlier.uses_history),
        has_taxonomy=coding.has_taxonomy,
        has_encoder=coding.encoder_file is not None,
        has_packed_rerankers=True,
        skill_matcher=coding.skill_matcher_id,
        default_ranker=trained.default_ranker,
        validation=trained.validation,
        split=training_set.split,
        settings=settings.model_dump(mode="json"),
        tables={name: _less_unread(file, settings) for name, file in (files or {}).items()},
        mean_lengths=search.mean_lengths if search else None,
        trained_at=datetime.now(UTC).replace(microsecond=0),
        id_dropout=muse.first_tier.id_dropout,
        usual_fit=trained.usual_fit,
        last_day=max(days, default=None),
        full_training_pairs=earlier.full_training_pairs
        if earlier
        else training_set.split.training_pairs,
    )


def _networks(
    model: layout.Model, muse: Muse, training_set: TrainingSet
) -> dict[str, onnx.ModelProto]:
    """Their graphs. It writes the featuriser and the rank terms, which go with them."""
    model.folder.mkdir(parents=True, exist_ok=True)
    features = training_set.featuriser.model_dump_json().encode()
    (model.folder / layout.FEATURES_FILE).write_bytes(features)
    rank_terms: dict[str, Any] = {
        name: network.rank_terms().detach().numpy() for name, network in muse.rerankers.items()
    }
    np.savez(model.folder / layout.RANK_TERMS_FILE, **rank_terms)
    return graphs_of(muse, model.signature)


def _less_unread(file: TrainingFile, settings: Settings) -> TrainingFile:
    """A model does not rely on the columns that serve only the audit."""
    inputs = [name for name in file.relied_on if name not in audit_only(settings)]
    return file.model_copy(update={"relied_on": inputs})


def _output_width(network: Path) -> int:
    """NVIDIA's ONNX backend refuses a configuration with `ANY_LENGTH` for a fixed axis."""
    return onnx.load(network).graph.output[0].type.tensor_type.shape.dim[1].dim_value or ANY_LENGTH


def _calibration_queries(muse: Muse, training_set: TrainingSet) -> Floats:
    rng = np.random.default_rng(0)
    # One pair a seeker, so that frequent applicants weigh no more.
    shuffled = rng.permutation(len(training_set.pairs))
    _, firsts = np.unique(training_set.pairs.seekers[shuffled], return_index=True)
    rows = rng.permutation(shuffled[firsts])[:_CALIBRATION_SEEKERS]
    if not training_set.featuriser.is_prior:  # Only the ads of those pairs need embedding.
        ads = np.union1d(training_set.pairs.ads[rows], training_set.histories[rows].weights.indices)
        chosen = replace(training_set, folds=Folds(rows, rows[:0], rows[:0])).with_ads(ads)
        training_set, rows = chosen, chosen.folds.first_tier
    segment = index_training_set(Tower(muse, "ad").embed, training_set)
    if training_set.featuriser.is_prior:  # Its towers place a seeker where a like ad lies.
        return synthetic_queries(
            segment.vectors[rng.permutation(len(segment))[:_CALIBRATION_SEEKERS]]
        )
    queries = pair_queries(Tower(muse, "seeker").embed, training_set, segment, rows, rng)
    return synthetic_queries(np.stack([query.vector for query in queries]))
