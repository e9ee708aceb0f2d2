"""The rerankers' heads: MUSE.1's hire head, and MUSE.2's application, hire and top heads."""

import torch
from torch import Tensor, nn

from muse_training.datasets.pairs import Grade
from muse_training.models.rerankers import Reranker, zeroed
from muse_training.settings import Settings

_TOP_HEAD_HIDDEN = 8


class Muse1(Reranker):
    """One head, trained on hires."""

    grades = (Grade.HIRE,)

    def __init__(self, settings: Settings, pair_features: int) -> None:
        super().__init__(settings, pair_features, outputs=1)

    def heads(self, outputs: Tensor) -> Tensor:
        return outputs


class Muse2(Reranker):
    """An application head, a hire head, and a third head over both that predicts hires.

    In training it also has a click head, which is the application head plus a term of its own. So
    clicks teach what they share with applications, and that term takes up the rest.
    """

    grades = (Grade.APPLICATION, Grade.HIRE, Grade.HIRE)

    def __init__(self, settings: Settings, pair_features: int) -> None:
        super().__init__(settings, pair_features, outputs=2)
        self.click_output = zeroed(nn.Linear(settings.reranker.hidden + pair_features, 1))
        self.top_hidden = nn.Linear(2, _TOP_HEAD_HIDDEN)
        self.top_output = zeroed(nn.Linear(_TOP_HEAD_HIDDEN, 1))

    def heads(self, outputs: Tensor) -> Tensor:
        # Hires are few, so their head learns only how they differ from applications.
        both = torch.cat([outputs[:, :1], outputs[:, :1] + outputs[:, 1:]], dim=1)
        hidden = torch.relu(_by_column(self.top_hidden, both))
        return torch.cat([both, both[:, 1:] + _by_column(self.top_output, hidden)], dim=1)


def _by_column(layer: nn.Linear, columns: Tensor) -> Tensor:
    return layer.weight @ columns + layer.bias[:, None]
