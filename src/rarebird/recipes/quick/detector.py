"""The quick recipe's `Detector`, and what a model folder keeps of it."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from torch import nn

from rarebird.core.arrays import Pixels
from rarebird.core.detections import Detections
from rarebird.core.detector import Level
from rarebird.models.centre_head import CentreHead
from rarebird.models.dinov2 import PATCH, Dinov2, Shape


class Settings(BaseModel, frozen=True):
    backbone: Shape
    taps: tuple[int, ...]


class QuickDetector(nn.Module):
    multiple = PATCH

    def __init__(
        self, backbone: Dinov2, classes: tuple[str, ...], levels: tuple[Level, ...], upright: bool
    ) -> None:
        super().__init__()
        self.classes, self.levels, self.upright = classes, levels, upright
        self.backbone = backbone
        self.head = CentreHead(backbone.channels, backbone.shape.hidden_size, len(classes))

    def predict(self, tiles: Pixels, level: Level, min_score: float) -> Detections:
        features = self.backbone(torch.from_numpy(tiles).to(self.head.mean.device))
        found = Detections(*self.head.find(features, level.class_ids, self.upright), self.classes)
        return found[found.scores >= min_score]

    def settings(self) -> dict[str, Any]:
        return Settings(backbone=self.backbone.shape, taps=self.backbone.taps).model_dump(
            mode="json"
        )

    def weights(self) -> dict[str, NDArray[Any]]:
        return {name: value.cpu().contiguous().numpy() for name, value in self.state_dict().items()}

    @classmethod
    def restore(
        cls,
        settings: Mapping[str, Any],
        weights: Mapping[str, NDArray[Any]],
        classes: tuple[str, ...],
        levels: tuple[Level, ...],
        upright: bool,
    ) -> Self:
        """Raises ValueError or RuntimeError if the settings and the weights don't fit."""
        checked = Settings.model_validate(settings)
        with torch.device("meta"):
            detector = cls(Dinov2(checked.backbone, checked.taps), classes, levels, upright)
        tensors = {name: torch.tensor(array) for name, array in weights.items()}
        detector.load_state_dict(tensors, assign=True)
        return detector.eval()
