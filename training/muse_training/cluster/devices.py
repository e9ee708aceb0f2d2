"""Finding the GPU, and sharing torch with a caller's own code."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from muse_jobs.errors import InvalidInputError


def require_gpu() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    if torch.version.cuda is None:
        raise InvalidInputError(
            f"no CUDA device: torch {torch.__version__} is built without CUDA; "
            "install a CUDA build, as https://pytorch.org/get-started/locally describes"
        )
    raise InvalidInputError(
        "no CUDA device: torch finds none; check nvidia-smi and CUDA_VISIBLE_DEVICES"
    )


@contextmanager
def own_torch_state() -> Iterator[None]:
    """Around code that seeds torch and trains, so that a caller's random numbers do not change."""
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(gpus), torch.enable_grad():
        yield
