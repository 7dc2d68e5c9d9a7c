"""The quick recipe's `Detector`."""

import hashlib
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from rarebird.core.cache import LearningCache
from rarebird.core.detector import Level
from rarebird.data.views import SIDE
from rarebird.models.centre_head import CentreHead
from rarebird.models.dinov2 import PATCH, Dinov2, Shape, Windows, by_windows
from rarebird.models.finds import Finds
from rarebird.models.refiner import Refiner, cut_crops
from rarebird.recipes.detector import TorchDetector
from rarebird.recipes.quick import int8

_WORTH_A_LOOK = 0.08  # of the head's score
_FINDS_AT_ONCE = 64


@dataclass(frozen=True)
class Settings:
    backbone: Shape
    taps: tuple[int, ...]


class QuickDetector(TorchDetector):
    multiple, exported_multiple = PATCH, SIDE
    faster_backbone: Windows | None = None
    settings_type = Settings

    def __init__(
        self, settings: Settings, classes: tuple[str, ...], levels: tuple[Level, ...], upright: bool
    ) -> None:
        super().__init__(settings, classes, levels, upright)
        self._tag = object()
        with torch.device("meta"):  # its weights are always loaded
            self.backbone = Dinov2(settings.backbone, settings.taps)
        self.head = CentreHead(self.backbone.channels, settings.backbone.hidden_size, len(classes))
        self.refiner = Refiner(self.backbone.channels, len(classes))

    def find(self, pixels: Tensor, class_ids: tuple[int, ...], min_score: float) -> Finds:
        features = self._features(pixels) if self.cache is None else self._kept(pixels, self.cache)
        finds = self.head.find(features, class_ids, self.upright, max(_WORTH_A_LOOK, min_score**2))
        if torch.compiler.is_exporting():  # one tile, and no count of finds to loop over
            return self._refine_in_graph(pixels[0], finds).scoring(min_score)
        parts = [finds.where(finds.tile_ids[:0])]
        for number, tile in enumerate(pixels):
            rows, look = (finds.tile_ids == number).nonzero()[:, 0], partial(self._look, tile)
            for start in range(0, len(rows), _FINDS_AT_ONCE):
                some = finds.where(rows[start : start + _FINDS_AT_ONCE])
                parts.append(self.refiner.refine(some, look, self.upright))
        return Finds.join(parts).scoring(min_score)

    def _refine_in_graph(self, tile: Tensor, finds: Finds) -> Finds:
        """With two spare finds, because a graph can't take a batch of none."""
        spares = (column.new_zeros(2, *column.shape[1:]) for column in finds[1:])
        finds = Finds.join([finds, Finds(finds.boxes.new_ones(2, 5), *spares)])
        found = self.refiner.refine(finds, partial(self._look, tile), self.upright)
        return Finds(*(column[:-2] for column in found))

    def _look(self, tile: Tensor, boxes: Tensor) -> Tensor:
        crops = cut_crops(tile, boxes)
        if self.faster_backbone:
            return torch.cat(list(self.faster_backbone(list(crops.split(1)))))
        return self.backbone(crops)

    def _features(self, pixels: Tensor) -> Tensor:
        # They are most like those learned from in windows of that size, and cost less too.
        return by_windows(self.faster_backbone or self.backbone.each, pixels, SIDE)

    def _kept(self, pixels: Tensor, cache: LearningCache) -> Tensor:
        about = pixels.shape, self.backbone.positions.sum().item(), self.faster_backbone is None
        key = hashlib.sha256(repr(about).encode() + pixels.cpu().numpy().tobytes()).digest()
        if (features := cache.features(key, self._tag)) is None:
            cache.keep(key, features := self._features(pixels).half().cpu(), self._tag)
        return features.to(pixels.device, torch.float32)

    def hasten(self) -> None:
        if self.settings.backbone.hidden_size >= int8.LEAST_WIDTH:
            self.faster_backbone = int8.in_int8(self.backbone)
