"""The adversary, which tries to read a seeker's gender off their MUSE.0 vector."""

import torch
from torch import Tensor, nn

_HIDDEN = 64
_RIDGE = 1e-4


class Adversary(nn.Module):
    """An MLP that trains alongside the tower, and a linear regression that is solved exactly.

    Against an MLP alone, the tower wins by moving the signal faster than the MLP can follow, or by
    shrinking it. Neither fools a solved regression on whitened vectors.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reader = nn.Sequential(nn.Linear(width, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, 1))

    def forward(self, vectors: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
        """From [seekers, width] and [seekers] of 0 and 1: its own loss, and the leak.

        The first has a gradient only for the adversary, and the second only for the vectors.
        """
        white, signs = _whitened(vectors), _standardised(groups)
        guesses = self.reader(white.detach())[:, 0]
        own_loss = nn.functional.binary_cross_entropy_with_logits(guesses, groups)
        frozen = {name: weight.detach() for name, weight in self.reader.named_parameters()}
        guesses = torch.func.functional_call(self.reader, frozen, white)[:, 0]
        # Squared correlations: a reader that is always wrong knows as much as one always right.
        linear = (signs @ white / len(signs)).square().sum()
        learned = (signs * _standardised(guesses)).mean().square()
        return own_loss, learned - torch.log1p(_RIDGE - linear)


def _standardised(values: Tensor) -> Tensor:
    return (values - values.mean()) / (values.var() + 1e-12).sqrt()


def _whitened(vectors: Tensor) -> Tensor:
    centred = (vectors - vectors.mean(dim=0)).double()
    covariance = centred.T @ centred / len(centred)
    ridge = _RIDGE * covariance.diagonal().mean().detach() + 1e-12
    root = torch.linalg.cholesky(covariance + torch.diag(ridge.expand(len(covariance))))
    return torch.linalg.solve_triangular(root.float(), centred.float().T, upper=False).T
