"""The student's training crops: any turn and flip of the plots, with their targets."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from rarebird.core.arrays import Floats
from rarebird.data.views import View, random_turn, recolour, turned
from rarebird.models.centre_coding import Targets, cell_centres, cells_inside, encode
from rarebird.models.student_net import CELL
from rarebird.recipes.student.detector import ENLARGEMENT
from rarebird.recipes.student.plots import Plot

SIDE = 160

_CELLS = cell_centres(SIDE // CELL, SIDE // CELL)
_NEAR_OBJECT_SHARE, _MAX_SHIFT, _MAX_LOG_ZOOM = 0.5, 0.4, 0.35


class Crops:
    def __init__(self, plots: Sequence[Plot], upright: bool) -> None:
        self._plots, self._upright, self._classes = plots, upright, len(plots[0].finds.classes)
        areas = np.array([plot.pixels.size for plot in plots])
        self._chances = areas / areas.sum()
        places: dict[int, list[tuple[Plot, Floats]]] = {}
        for plot in plots:
            sure = plot.finds[plot.is_sure]
            for box, class_id in zip(sure.boxes, sure.class_ids, strict=True):
                places.setdefault(class_id, []).append((plot, box[:2]))
        self._places = list(places.values())

    def batch(self, size: int, rng: np.random.Generator) -> tuple[Tensor, Targets]:
        crops = (self._crop(n < _NEAR_OBJECT_SHARE * size, rng) for n in range(size))
        pixels, *targets = (torch.from_numpy(np.stack(each)) for each in zip(*crops, strict=True))
        return pixels, Targets(*targets)

    def _crop(self, near_object: bool, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        if near_object:
            places = self._places[rng.integers(len(self._places))]
            plot, centre = places[rng.integers(len(places))]
            centre = centre + rng.uniform(-1, 1, 2) * _MAX_SHIFT * SIDE
        else:
            plot = self._plots[rng.choice(len(self._plots), p=self._chances)]
            centre = rng.uniform(0.05, 0.95, 2) * plot.pixels.shape[1::-1]
        zoom = math.exp(rng.uniform(-1, 1) * _MAX_LOG_ZOOM)
        view = View(0, centre, random_turn(self._upright, rng), zoom, SIDE)
        picture = _cut(plot, view)
        pixels = recolour(picture, np.asarray(picture.convert("L")) > 0, rng)

        shown = view.may_show(plot.finds.boxes)
        boxes = view.boxes_to_view(plot.finds.boxes[shown]) * (*[ENLARGEMENT] * 4, 1)
        sure, class_ids = plot.is_sure[shown], plot.finds.class_ids[shown]
        heat, codes, weights = encode(_CELLS, boxes[sure], class_ids[sure], self._classes)
        known = np.zeros(heat.shape, dtype=bool)
        for class_id in plot.level.class_ids:
            doubts = boxes[~sure & (class_ids == class_id)]
            known[class_id] = ~cells_inside(_CELLS, doubts) if len(doubts) else True
        known |= cells_inside(_CELLS, boxes[sure]) & known.any(axis=(1, 2), keepdims=True)
        return pixels, np.float32(heat), known, np.float32(codes), np.float32(weights)


def _cut(plot: Plot, view: View) -> Image.Image:
    reach = SIDE / view.zoom / math.sqrt(2) + 2
    extent = plot.pixels.shape[1::-1]
    left, top = corner = (view.centre - reach).clip(0, np.subtract(extent, 1)).astype(int)
    right, bottom = np.maximum(view.centre + reach, corner + 1).astype(int)
    part = Image.fromarray(plot.pixels[top:bottom, left:right])
    return turned(
        part, view.centre - corner, view.turn / view.zoom, SIDE, Image.Resampling.BILINEAR
    )
