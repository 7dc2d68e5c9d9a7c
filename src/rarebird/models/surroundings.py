"""The ground round a find, beside the ground that the examples stood on.

A pier, a hedge or a fuselage can pass for a ship, and labels from a harbour show none of them.
So a find counts for a little less on ground of a kind that no example had.
"""

import torch
from torch import Tensor, nn

from rarebird.models.dinov2 import PATCH
from rarebird.models.refiner import cosines_with

ROWS = 48

_WEIGHT = 0.7  # more holds false finds down further, and starts to cost AP
_INSIDE = -20.0


def round_box(along: Tensor, across: Tensor, length: Tensor, width: Tensor) -> Tensor:
    """Logs of weights: a Gaussian as wide as the box is large, with the box left out."""
    is_inside = (2 * along.abs() < length + PATCH) & (2 * across.abs() < width + PATCH)
    variance = (length * width).clamp(min=PATCH**2)
    return (along.square() + across.square()) / (-2 * variance) + _INSIDE * is_inside


class Surroundings(nn.Module):
    known: Tensor
    """(classes, ROWS, described): descriptions of the ground round examples, in float16."""
    usual: Tensor
    """(classes,): the cosine of an example's ground with the nearest of the others'."""

    def __init__(self, described: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("known", torch.zeros(classes, ROWS, described).half())
        self.register_buffer("usual", torch.full([classes], -1.0))

    def forward(self, descriptions: Tensor, class_ids: Tensor) -> Tensor:
        """(N,): the share of its score that each find keeps."""
        cosines = cosines_with(descriptions, self.known)
        shortfalls = (self.usual - cosines.amax(dim=2)).clamp(min=0)
        return (-_WEIGHT * shortfalls.gather(1, class_ids[:, None])[:, 0]).exp()
