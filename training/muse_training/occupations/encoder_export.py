"""A sentence-transformers model as an 8-bit ONNX graph that includes its pooling."""

from pathlib import Path

import onnx
import torch
from sentence_transformers import SentenceTransformer
from torch import Tensor, nn
from transformers.utils import logging

from muse_jobs.errors import InvalidInputError
from muse_jobs.model.folder import TOKENIZER_FILE
from muse_jobs.model.runtimes.embedded import OnnxNetwork
from muse_jobs.model.signature import title_encoder
from muse_jobs.text.encoder import NETWORK_FILE, TextEncoder
from muse_training.cluster.devices import own_torch_state
from muse_training.models.onnx_export import to_onnx
from muse_training.occupations.quantisation import quantise, smooth

_MOST_TOKENS = 128
_LEAST_AGREEMENT = 0.98
_SAMPLE_TITLES = [
    "nurse",
    "Softwareentwickler",
    "conducteur de travaux du bâtiment et de génie civil",
]


class _Pooled(nn.Module):
    def __init__(self, model: SentenceTransformer) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        pooled = self.model({"input_ids": input_ids, "attention_mask": attention_mask})
        return nn.functional.normalize(pooled["sentence_embedding"], dim=1)


def load_encoder(name: str, *, download: bool = True, **options: object) -> SentenceTransformer:
    """From a folder, or from Hugging Face: the one download that this package makes."""
    logging.disable_progress_bar()
    return SentenceTransformer(
        name, device="cpu", local_files_only=not download, model_kwargs=options
    )


@own_torch_state()
def export_encoder(name: str, folder: Path, *, download: bool = True) -> None:
    model = load_encoder(name, download=download, attn_implementation="eager", dtype=torch.float32)
    expected = model.encode(_SAMPLE_TITLES, normalize_embeddings=True)
    seeded = torch.Generator().manual_seed(0)
    babble = model.tokenizer.batch_decode(
        torch.randint(len(model.tokenizer), (64, 8), generator=seeded)
    )
    smooth(model, lambda: model.encode(babble, batch_size=len(babble)))
    graph = to_onnx(_Pooled(model), title_encoder())
    quantise(graph)
    onnx.save(graph, folder / NETWORK_FILE)
    tokenizer = model.tokenizer.backend_tokenizer
    tokenizer.no_padding()
    tokenizer.enable_truncation(min(model.max_seq_length or _MOST_TOKENS, _MOST_TOKENS))
    tokenizer.save(str(folder / TOKENIZER_FILE))
    found = TextEncoder.open(folder, OnnxNetwork(folder / NETWORK_FILE)).encode(_SAMPLE_TITLES)
    if (found * expected).sum(axis=1).min() < _LEAST_AGREEMENT:
        raise InvalidInputError("its export gives other vectors; does it need a prompt?")
