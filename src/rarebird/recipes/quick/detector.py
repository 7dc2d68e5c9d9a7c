"""The quick recipe's `Detector`."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import cast

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from rarebird.core.cache import LearningCache
from rarebird.core.detector import Level
from rarebird.data.views import SIDE
from rarebird.models.dinov2 import PATCH, Dinov2, Shape, Windows, by_windows
from rarebird.models.finds import Finds
from rarebird.models.refiner import cut_crops
from rarebird.recipes.detector import TorchDetector
from rarebird.recipes.quick import int8
from rarebird.recipes.quick.expert import Expert


@dataclass(frozen=True)
class Settings:
    backbone: Shape
    taps: tuple[int, ...]
    experts: tuple[tuple[int, ...], ...]
    """The classes of each."""
    looks: PositiveInt
    """How often a refiner looks at each find."""


class QuickDetector(TorchDetector):
    multiple, exported_multiple = PATCH, SIDE
    faster_backbone: Windows | None = None
    settings_type = Settings

    def __init__(
        self, settings: Settings, classes: tuple[str, ...], levels: tuple[Level, ...], upright: bool
    ) -> None:
        super().__init__(settings, classes, levels, upright)
        if set().union(*settings.experts) != set(range(len(classes))):
            raise ValueError("each class must have an expert")
        self._tag = object()
        with torch.device("meta"):  # its weights are always loaded
            self.backbone = Dinov2(settings.backbone, settings.taps)
        self.experts = nn.ModuleList(
            Expert(self.backbone, len(taught), upright, settings.looks)
            for taught in settings.experts
        )

    @property
    def newest(self) -> Expert:
        return cast(Expert, self.experts[-1])

    def each_expert(self) -> Iterator[tuple[Expert, tuple[int, ...]]]:
        """With the model's numbers for its classes."""
        return zip(cast(Iterable[Expert], self.experts), self.settings.experts, strict=True)

    def find(self, pixels: Tensor, class_ids: tuple[int, ...], min_score: float) -> Finds:
        features = self._features(pixels) if self.cache is None else self._kept(pixels, self.cache)
        parts = []
        for expert, taught in self.each_expert():
            if own := tuple(n for n, class_id in enumerate(taught) if class_id in class_ids):
                finds = expert.find(pixels, features, self._look, own, min_score)
                renumbered = finds.class_ids.new_tensor(taught)[finds.class_ids]
                parts.append(finds._replace(class_ids=renumbered))
        return Finds.join(parts)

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
            # Unrounded, or the page would count otherwise than `detect` does.
            cache.keep(key, features := self._features(pixels).cpu(), self._tag)
        return features.to(pixels.device)

    def hasten(self) -> None:
        if self.settings.backbone.hidden_size >= int8.LEAST_WIDTH:
            self.faster_backbone = int8.in_int8(self.backbone)
