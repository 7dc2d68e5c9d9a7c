"""A scene, searched tile by tile."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rarebird.core.arrays import Floats, Mask
from rarebird.core.detections import Detections
from rarebird.core.detector import Detector, Level
from rarebird.core.overlap import UPRIGHT_DUPLICATE_IOU, suppress
from rarebird.core.tiles import cover
from rarebird.inference.seams import merge_seams
from rarebird.io.raster import Raster

_DUPLICATE_IOU = 0.2
# Merging sees weak finds too, so that a box does not depend on the threshold that it passes.
_CANDIDATE_SCORE = 0.01


def scan(
    detector: Detector,
    raster: Raster,
    thresholds: Floats,
    *,
    zoom: float = 1.0,
    batch: int = 1,
    advance: Callable[[float], None] = lambda pixels: None,
) -> Detections:
    """Everything in a scene that reaches its class's threshold, best first.

    `zoom` brings the scene to the resolution that was learned. `advance` is told of progress, in
    amounts that add up to the scene's pixels.
    """
    min_score = min(_CANDIDATE_SCORE, thresholds.min())
    share = raster.scene.width * raster.scene.height / len(detector.levels)
    found = Detections.join(
        [
            _scan_level(
                detector, raster, level, zoom, min_score, batch, lambda f: advance(f * share)
            )
            for level in detector.levels
        ]
    )
    found = found[found.scores >= thresholds[found.class_ids]]
    max_iou = UPRIGHT_DUPLICATE_IOU if detector.upright else _DUPLICATE_IOU
    found = found[suppress(found.boxes, found.scores, found.class_ids, max_iou)]
    return replace(found, scene_ids=np.zeros_like(found.scene_ids), scenes=(raster.scene,))


def _scan_level(
    detector: Detector,
    raster: Raster,
    level: Level,
    zoom: float,
    min_score: float,
    batch: int,
    advance: Callable[[float], None],
) -> Detections:
    scale = level.scale * zoom
    grid = cover(*raster.size(scale), level.tile, level.overlap, detector.multiple)
    parts = [Detections.empty(detector.classes)]
    for start in range(0, len(grid.windows), batch):
        windows = grid.windows[start : start + batch].astype(int).tolist()
        patches = [raster.read(*window, scale=scale) for window in windows]  # type: ignore[misc]
        # A tile of one colour, as nodata is, holds nothing.
        busy = np.flatnonzero([(patch.pixels != patch.pixels[0, 0]).any() for patch in patches])
        if len(busy):
            found = detector.predict(np.stack([patches[i].pixels for i in busy]), level, min_score)
            found = found[_on_data(found, np.stack([patches[i].valid for i in busy]))]
            tile_ids = start + busy[found.scene_ids]
            origins = np.pad(grid.windows[tile_ids, :2], ((0, 0), (0, 3)))
            parts.append(replace(found, boxes=found.boxes + origins, scene_ids=tile_ids))
        advance(len(windows) / len(grid.windows))
    found = merge_seams(Detections.join(parts), grid, level.overlap, detector.upright)
    return replace(found, boxes=found.boxes / (scale, scale, scale, scale, 1))


def _on_data(found: Detections, valid: Mask) -> Mask:
    _, height, width = valid.shape
    columns, rows = found.boxes[:, :2].clip(0, (width - 1, height - 1)).astype(int).T
    return valid[found.scene_ids, rows, columns]
