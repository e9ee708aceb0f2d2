"""Finding the GPU."""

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
