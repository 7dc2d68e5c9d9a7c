"""Search one tile of about 1,000 px with an exported model. It needs only onnxruntime and numpy."""

import json

import numpy as np
import onnxruntime


def search(model_file: str, image: np.ndarray) -> list[tuple[str, float, list[float]]]:
    """`image` is bytes (height, width, 3). Each find is its class, its score and its box."""
    session = onnxruntime.InferenceSession(model_file)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    parts = []
    for level in about["levels"]:
        tile = resized(image, level["scale"])
        rims = [(0, -side % about["multiple"]) for side in tile.shape[:2]]
        boxes, scores, ids = session.run(None, {"pixels": np.pad(tile, [*rims, (0, 0)])[None]})
        boxes[:, :4] /= level["scale"]
        wanted = np.isin(ids, level["class_ids"]) & (scores >= np.take(about["thresholds"], ids))
        parts.append((boxes[wanted], scores[wanted], ids[wanted]))

    boxes, scores, ids = map(np.concatenate, zip(*parts, strict=True))
    finds, left = [], np.ones(len(boxes), dtype=bool)
    while left.any():
        best = np.argmax(scores * left)
        finds.append((about["classes"][ids[best]], float(scores[best]), boxes[best].tolist()))
        left &= (ids != ids[best]) | ~inside(boxes[:, :2], boxes[best])  # its duplicates
    return finds


def resized(image: np.ndarray, scale: float) -> np.ndarray:
    """Bilinear, and averaging where it shrinks, as Pillow's `resize` is."""
    for _ in range(2):
        centres = (np.arange(int(len(image) * scale)) + 0.5) / scale
        weights = (1 - abs(np.arange(len(image)) + 0.5 - centres[:, None]) * min(scale, 1)).clip(0)
        image = np.tensordot(weights / weights.sum(axis=1, keepdims=True), image, 1).swapaxes(0, 1)
    return image.round().astype(np.uint8)


def inside(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    x, y, length, width, angle = box
    local = (points - (x, y)) @ (1, 1j) * np.exp(-1j * angle)
    return (abs(local.real) <= length / 2) & (abs(local.imag) <= width / 2)
