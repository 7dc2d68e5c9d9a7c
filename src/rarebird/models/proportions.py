"""How long a find is for its width, beside the examples. Unlike a size, that holds at any scale."""

import torch
from torch import Tensor, nn

from rarebird.core.spread import pooled_spread

_USUAL_SPREAD = 0.2  # of the logs of aspect ratios
_FREE_DEVIATIONS, _MOST_COUNTED, _WEIGHT = 2, 3, 0.15


class Proportions(nn.Module):
    means: Tensor
    """(classes,): of the logs of the examples' aspect ratios."""
    spreads: Tensor

    def __init__(self, classes: int) -> None:
        """Until a class is fitted, any shape will do."""
        super().__init__()
        self.register_buffer("means", torch.zeros(classes))
        self.register_buffer("spreads", torch.full([classes], 1e3))

    def fit(self, class_id: int, sides: Tensor) -> None:
        logs = _log_aspects(sides)
        self.means[class_id] = logs.mean()
        self.spreads[class_id] = pooled_spread(logs.cpu().double().numpy(), _USUAL_SPREAD)

    def forward(self, sides: Tensor, class_ids: Tensor) -> Tensor:
        """(N,): the share of its score that each find keeps, for sides (N, 2)."""
        deviations = (_log_aspects(sides) - self.means[class_ids]).abs() / self.spreads[class_ids]
        return (-_WEIGHT * (deviations - _FREE_DEVIATIONS).clamp(0, _MOST_COUNTED)).exp()


def _log_aspects(sides: Tensor) -> Tensor:
    return (sides[:, 0] / sides[:, 1]).log().abs()
