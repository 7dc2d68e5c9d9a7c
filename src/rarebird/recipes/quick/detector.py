"""The quick recipe's `Detector`."""

from dataclasses import dataclass

import torch

from rarebird.core.arrays import Pixels
from rarebird.core.detections import Detections
from rarebird.core.detector import Level
from rarebird.data.views import SIDE
from rarebird.models.centre_head import CentreHead
from rarebird.models.dinov2 import PATCH, Dinov2, Shape
from rarebird.recipes.detector import TorchDetector


@dataclass(frozen=True)
class Settings:
    backbone: Shape
    taps: tuple[int, ...]


class QuickDetector(TorchDetector):
    multiple = PATCH
    settings_type = Settings

    def __init__(
        self, settings: Settings, classes: tuple[str, ...], levels: tuple[Level, ...], upright: bool
    ) -> None:
        super().__init__(settings, classes, levels, upright)
        with torch.device("meta"):  # its weights are always loaded
            self.backbone = Dinov2(settings.backbone, settings.taps)
        self.head = CentreHead(self.backbone.channels, settings.backbone.hidden_size, len(classes))

    def predict(self, tiles: Pixels, level: Level, min_score: float) -> Detections:
        # Features are most like those learned from in windows of that size, and cost less too.
        features = self.backbone.by_windows(torch.from_numpy(tiles).to(self.device), SIDE)
        found = Detections(*self.head.find(features, level.class_ids, self.upright), self.classes)
        return found[found.scores >= min_score]
