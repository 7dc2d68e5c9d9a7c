"""A picture of labels on their images."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from rarebird.core.arrays import Floats, Mask
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Labels, rows_by_name
from rarebird.core.reading import Reading
from rarebird.core.scene import Scene
from rarebird.data.alike import read_alike
from rarebird.io.colours import ALERT, class_colour
from rarebird.io.picture import Outlines, draw_window, save_sheet
from rarebird.io.rasters.raster import check_image

_MOST_PANELS, _MOST_SUSPECTS = 12, 4
_SHEET_WIDTH, _LEAST_ALONE = 2048, 1024
_LENGTHS_A_WINDOW = 5


def draw_preview(
    labels: Labels, scenes: Mapping[str, Scene], suspect: Mask, reading: Reading, path: Path
) -> None:
    """One image whole, if its boxes would show; or else windows round a few boxes of each class."""
    if not scenes:
        raise RarebirdError("There is no image to draw the boxes on. Give it with --images.")
    boxes, rows_of = labels.boxes, labels.rows_by_image()
    first = next(iter(scenes.values()))
    windows = [(first.name, first.corners[[0, 2]].ravel())]
    if len(scenes) > 1 or max(first.width, first.height) > 2 * _SHEET_WIDTH:
        windows = list(_windows(labels, boxes, scenes, suspect)) or windows
    columns = math.ceil(math.sqrt(len(windows)))
    side = _SHEET_WIDTH // columns
    if columns == 1:
        side = int(np.clip(np.ptp(windows[0][1].reshape(2, 2), axis=0).max(), _LEAST_ALONE, side))

    panels, rasters = [], {}
    for name, window in windows:
        rows, image = rows_of[name], labels.images[name]
        if name not in rasters and image:  # as `learn` would see it
            _, (rasters[name],) = read_alike(
                [(check_image(image, name, reading), boxes[rows])], reading
            )
        layers = _layers(labels[rows], suspect[rows], labels.classes)
        panels.append(draw_window(rasters[name], window, side, layers, name))
    save_sheet(panels, columns, _layers(labels, suspect, labels.classes), path)


def _layers(labels: Labels, suspect: Mask, classes: list[str]) -> list[Outlines]:
    layers = []
    for number, name in enumerate(classes):
        corners = labels.corners[labels.class_names == name]
        layers.append(Outlines(f"{name}: {len(corners)}", class_colour(number), corners))
    alerts = Outlines(f"suspect: {suspect.sum()}", ALERT, labels.corners[suspect])
    return [*layers, alerts] if suspect.any() else layers


def _windows(
    labels: Labels, boxes: Floats, scenes: Mapping[str, Scene], suspect: Mask
) -> Iterator[tuple[str, Floats]]:
    """Round a few suspect boxes, then round a box of each class in turn that is not yet shown."""
    turns = np.empty(len(labels))
    for rows in rows_by_name(labels.class_names).values():
        turns[rows] = np.random.default_rng(0).permutation(len(rows))
    turns[np.flatnonzero(suspect)[:_MOST_SUSPECTS]] = -1
    turns[[name not in scenes for name in labels.image_names]] = np.inf
    for _ in range(_MOST_PANELS):
        if not np.isfinite(turns).any():
            return
        row = turns.argmin()
        scene = scenes[labels.image_names[row]]
        size = np.minimum(max(_LENGTHS_A_WINDOW * boxes[row, 2], 256), scene.corners[2])
        low = (boxes[row, :2] - size / 2).clip(0, scene.corners[2] - size)
        is_inside = ((boxes[:, :2] > low) & (boxes[:, :2] < low + size)).all(axis=1)
        turns[is_inside & (labels.image_names == scene.name)] = turns[row] = np.inf
        yield scene.name, np.concatenate([low, low + size])
