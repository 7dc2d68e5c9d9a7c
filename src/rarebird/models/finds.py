"""What a network finds, as tensors, so that the whole search of a tile can be exported."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rarebird.core.arrays import Floats, Indices, Mask
from rarebird.core.boxes import canonical


class Peaks(NamedTuple):
    """`Finds` as arrays, with canonical boxes."""

    boxes: Floats
    scores: Floats
    class_ids: Indices
    tile_ids: Indices

    def where(self, rows: Mask) -> "Peaks":
        return Peaks(self.boxes[rows], self.scores[rows], self.class_ids[rows], self.tile_ids[rows])


class Finds(NamedTuple):
    boxes: Tensor
    """(N, 5), in tile pixels. Either side may be the longer."""
    scores: Tensor
    class_ids: Tensor
    tile_ids: Tensor

    @staticmethod
    def join(parts: Sequence["Finds"]) -> "Finds":
        return Finds(*(torch.cat(columns) for columns in zip(*parts, strict=True)))

    def where(self, rows: Tensor) -> "Finds":
        return Finds(*(column[rows] for column in self))

    def scoring(self, least: float) -> "Finds":
        return self.where((self.scores >= least).nonzero()[:, 0])

    def numpy(self) -> Peaks:
        boxes, scores, *ids = (column.detach().cpu().numpy() for column in self)
        return Peaks(canonical(boxes), scores.astype(np.float64), *ids)
