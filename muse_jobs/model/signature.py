"""A model's signature: which columns feed which tensors, and what each network takes and gives.

Export traces the networks and configures Triton from it. Serving follows the signature in the
manifest, so a column or a pair feature that a later release adds changes no older model's answers.
"""

from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, PlainSerializer

from muse_jobs.features.columns import TOWER_COLUMNS, Columns
from muse_jobs.features.featuriser import BAGS
from muse_jobs.features.pairs import PAIR_FEATURES
from muse_jobs.schema.stored_names import code_name, stored_name

TITLE_ENCODER = "title_encoder"
SEEKER_TOWER = "seeker_tower"
AD_TOWER = "ad_tower"
RERANKERS = ("muse1", "muse2")
"""In the order of the towers' `reranker_embeddings`."""
_HEADS = (1, 3)

ANY_LENGTH = -1
UNSIGNED_COLUMNS: Columns = {
    "text_embeddings": ("title", "text"),
    "categorical": (
        *("other_occupations", "occupation", "contract", "contracts", "qualification"),
        *("languages", "licences", "tags", "employer"),
    ),
    "words": ("text", "title"),
    "skills": ("skills", "occupation"),
    "places": ("latitude", "longitude"),
    "id_rows": ("ad_id",),
}
"""What every model with no stored signature reads, besides the numbers that its manifest names."""

TensorName = Annotated[str, AfterValidator(code_name), PlainSerializer(stored_name)]


class Tensor(BaseModel, frozen=True):
    dtype: str
    shape: tuple[int, ...]
    """Without the first axis, which is the batch."""

    def shape_of(self, rows: int, length: int) -> tuple[int, ...]:
        return rows, *(length if size == ANY_LENGTH else size for size in self.shape)


class Network(BaseModel, frozen=True):
    inputs: dict[TensorName, Tensor]
    outputs: dict[TensorName, Tensor]


class Signature(BaseModel, frozen=True):
    columns: dict[TensorName, tuple[str, ...]]
    """By the towers' input that they feed. A bag is two tensors: its ids and their weights."""
    pair_features: tuple[str, ...]
    """Along the last axis of the rerankers' `pairs`."""
    networks: dict[str, Network]

    @classmethod
    def of(
        cls,
        columns: Columns,
        pair_features: tuple[str, ...],
        *,
        width: int,
        reranker_width: int,
        text_width: int,
        encoder_width: int | None,
    ) -> Self:
        """`width` is of a MUSE.0 vector, and `encoder_width` is `None` with no title encoder."""
        shared = {
            "numbers": _floats(2 * len(columns["numbers"])),
            "text_embeddings": _floats(text_width or 1),
        }
        for bag in BAGS:
            shared |= {f"{bag}_ids": _integers(ANY_LENGTH), f"{bag}_weights": _floats(ANY_LENGTH)}
        embeddings = {
            "vectors": _floats(width),
            "reranker_embeddings": _floats(len(RERANKERS), reranker_width),
        }
        history = {"history": _floats(width), "past_ads": _floats(1)}
        networks = {
            SEEKER_TOWER: Network(inputs=shared | history, outputs=embeddings),
            AD_TOWER: Network(inputs=shared | {"id_rows": _integers(1)}, outputs=embeddings),
        }
        candidates = {
            "seeker": _floats(reranker_width),
            "ads": _floats(ANY_LENGTH, reranker_width),
            "pairs": _floats(ANY_LENGTH, len(pair_features)),
            "first_scores": _floats(ANY_LENGTH),
        }
        for name, heads in zip(RERANKERS, _HEADS, strict=True):
            scores = {"scores": _floats(ANY_LENGTH, heads)}
            networks[name] = Network(inputs=candidates, outputs=scores)
        if encoder_width:
            networks[TITLE_ENCODER] = title_encoder(encoder_width)
        return cls(columns=columns, pair_features=pair_features, networks=networks)

    def unsupported(self) -> list[str]:
        """The columns and pair features that this release cannot compute for the model."""
        return [
            f"{column} in {name}"
            for name, columns in self.columns.items()
            for column in columns
            if column not in TOWER_COLUMNS.get(name, ())
        ] + [name for name in self.pair_features if name not in PAIR_FEATURES]


def title_encoder(width: int = ANY_LENGTH) -> Network:
    inputs = dict.fromkeys(("input_ids", "attention_mask"), _integers(ANY_LENGTH))
    return Network(inputs=inputs, outputs={"vectors": _floats(width)})


def _floats(*shape: int) -> Tensor:
    return Tensor(dtype="float32", shape=shape)


def _integers(*shape: int) -> Tensor:
    return Tensor(dtype="int64", shape=shape)
