"""FOMC's `Detector`."""

import numpy as np
import torch

from rarebird.core.arrays import Pixels
from rarebird.core.boxes import canonical
from rarebird.core.detections import Detections
from rarebird.core.detector import Level
from rarebird.core.overlap import UPRIGHT_DUPLICATE_IOU, suppress
from rarebird.models.anchor_coding import decode
from rarebird.models.s2anet import S2ANet, Shape
from rarebird.recipes.detector import TorchDetector

_DUPLICATE_IOU = 0.1  # S2A-Net's
_SURE = 0.05
_MOST_UNSURE = 1000  # a tile; sure finds have no cap


class FomcDetector(TorchDetector):
    multiple = 32
    settings_type = Shape

    def __init__(
        self, settings: Shape, classes: tuple[str, ...], levels: tuple[Level, ...], upright: bool
    ) -> None:
        super().__init__(settings, classes, levels, upright)
        self.network = S2ANet(settings, len(classes), upright)

    @torch.no_grad()
    def predict(self, tiles: Pixels, level: Level, min_score: float) -> Detections:
        out = self.network(torch.from_numpy(tiles).to(self.device))
        scores = out.logits.sigmoid()
        flat = scores.flatten(1)
        least = flat.topk(min(_MOST_UNSURE, flat.shape[1])).values[:, -1:, None]
        chosen = (scores > least.clamp(max=_SURE)) & (scores >= min_score)
        tile_ids, anchor_ids, class_ids = chosen.nonzero(as_tuple=True)
        boxes = decode(
            out.refined[tile_ids, anchor_ids], out.deltas[tile_ids, anchor_ids], self.upright
        )
        found = Detections(
            boxes=canonical(boxes.cpu().numpy()),
            scores=scores[chosen].cpu().numpy().astype(np.float64),
            class_ids=class_ids.cpu().numpy(),
            scene_ids=tile_ids.cpu().numpy(),
            classes=self.classes,
        )
        groups = found.scene_ids * len(self.classes) + found.class_ids
        max_iou = UPRIGHT_DUPLICATE_IOU if self.upright else _DUPLICATE_IOU
        return found[suppress(found.boxes, found.scores, groups, max_iou)]
