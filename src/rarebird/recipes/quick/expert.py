"""All that one lot of labels teaches. A model has one expert, and one more for each `--base`."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from rarebird.models.centre_head import CentreHead
from rarebird.models.dinov2 import Dinov2
from rarebird.models.finds import Finds
from rarebird.models.refiner import Refiner

Look = Callable[[Tensor, Tensor], Tensor]
"""From a tile and boxes in it, the features of their crops."""

_WORTH_A_LOOK = 0.08  # of the head's score
_FINDS_AT_ONCE = 64


class Expert(nn.Module):
    gains: Tensor
    """(classes,): bring its scores to the thresholds of the experts before it."""

    def __init__(self, backbone: Dinov2, classes: int, upright: bool, looks: int) -> None:
        super().__init__()
        self.upright, self.looks = upright, looks
        self.register_buffer("gains", torch.ones(classes))
        self.head = CentreHead(backbone.channels, backbone.shape.hidden_size, classes)
        self.refiner = Refiner(backbone.channels, classes)

    def find(
        self,
        pixels: Tensor,
        features: Tensor,
        look: Look,
        class_ids: tuple[int, ...],
        min_score: float,
    ) -> Finds:
        """Classes go by the expert's own numbers."""
        finds = self.head.find(features, class_ids, self.upright, max(_WORTH_A_LOOK, min_score**2))
        finds = self.head.on_known_ground(features, finds)
        if torch.compiler.is_exporting():  # one tile, and no count of finds to loop over
            finds = self._refine_in_graph(finds, partial(look, pixels[0]))
        else:
            finds = self._refine(finds, pixels, look)
        scores = (finds.scores * self.gains[finds.class_ids]).clamp(max=1)
        return finds._replace(scores=scores).scoring(min_score)

    def _refine(self, finds: Finds, pixels: Tensor, look: Look) -> Finds:
        parts = [finds.where(finds.tile_ids[:0])]
        for number, tile in enumerate(pixels):
            rows = (finds.tile_ids == number).nonzero()[:, 0]
            for start in range(0, len(rows), _FINDS_AT_ONCE):
                some = finds.where(rows[start : start + _FINDS_AT_ONCE])
                parts.append(
                    self.refiner.refine(some, partial(look, tile), self.upright, self.looks)
                )
        return Finds.join(parts)

    def _refine_in_graph(self, finds: Finds, look: Callable[[Tensor], Tensor]) -> Finds:
        """With two spare finds, because a graph can't take a batch of none."""
        spares = (column.new_zeros(2, *column.shape[1:]) for column in finds[1:])
        finds = Finds.join([finds, Finds(finds.boxes.new_ones(2, 5), *spares)])
        found = self.refiner.refine(finds, look, self.upright, self.looks)
        return Finds(*(column[:-2] for column in found))
